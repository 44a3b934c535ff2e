# Every command works through ssh, with one login, and a project goes there and back.
# user: root
# limit: 300
# shellcheck source=tests/apps/laptop.sh
. "$TESTS/apps/laptop.sh"
site
# A Ctrl-C to the command that logged in must not cost the others their connection.
laptop setsid env --default-signal=INT sh -c 'echo $$ >first.pid; exec rota --host lab forward 9' >first.link 2>first.log &
await test -s first.link
kill -INT -- "-$(pid first)"
wait $! || true
install -d -o cyd ~cyd/code ~cyd/code/"my project"
cd ~cyd/code/"my project" || die cd
laptop sh -c 'mkdir .git data env; echo "data/
*.log
!keep.log" >.gitignore; : >env/pyvenv.cfg; touch data/big a.log keep.log "#notes#"
  echo "import sys; print(sys.argv[1:]); open(\"result\", \"w\"); open(\"run.log\", \"w\"); sys.exit(3)" >train.py'
check "arguments arrive unchanged, and the exit status comes back"
try laptop rota --host lab run --push -- python3 train.py "it's" '$HOME' $'two\nlines' --host 2>"$SCRATCH/run.log"
check "ignored files and the venv were not copied"
(cd ~ada/code/"my project" && find . -type f | LC_ALL=C sort | xargs)

echo "-- a saved host, and back"
check "the host is saved"
laptop rota host lab
check "pull brings the result, but not the ignored log"
quietly laptop rota pull
echo ./*
check "an ignored file comes when it is named"
quietly laptop rota pull run.log
ls run.log
as ada sh -c 'cd ~/code/my* && echo "edited there" >train.py && touch -d tomorrow train.py'
check "an ignored folder goes when it is named"
quietly laptop rota push data
ls ~ada/code/my*/data
check "a file that is newer there stops the push"
refuse 'not copied, because the versions on lab are newer: train.py' laptop rota run --push -- true
check "that file is unchanged"
cat ~ada/code/my*/train.py
as ada sh -c 'cd ~/code/my* && mv data ~/big && ln -s ~/big data'
# Some versions of rsync refuse to copy through the link, and then the push fails. The link must stay either way.
laptop rota push --force data train.py 2>"$SCRATCH/push.log" || true
check "--force keeps a copy of what it replaces, and leaves a link alone"
cat ~ada/.local/state/rota/replaced/my*/train.py && test -L ~ada/code/my*/data && echo "the link stays"
check "a path outside the project is refused"
refuse 'is outside the project' laptop rota push ../other
check "the whole home is refused"
(cd ~cyd && refuse 'this would copy all of' laptop rota push)

echo "-- Slurm's commands, a shell and a port"
check "sbatch reads a script from standard input"
echo $'#!/bin/sh\nsleep 600' | laptop sbatch --parsable -J there
check "squeue lists the job"
laptop squeue -h -o '%j %u'
check "sbatch with --wrap leaves standard input unread, so this many run"
seq 3 | while read -r n; do laptop sbatch --test-only --wrap "echo $n" 2>&1; done | wc -l
check "a shell has a GPU, and starts in the project"
quietly laptop rota shell -- sh -c "$SCRATCH/probe | cut -d' ' -f1-3; basename \"\$PWD\""
check "a shell enters a running job"
laptop rota shell 2 -- printenv SLURM_JOB_NAME
cd "$SCRATCH" || die cd
port=$(free_port)
submit_as ada A --wrap "echo served >page; exec python3 -m http.server --bind 127.0.0.1 $port"
await curl "http://127.0.0.1:$port/"
laptop rota forward "$port" >app.link 2>forward.log &
await test -s app.link
check "a forwarded port leads to the job's server"
curl --silent "$(cat app.link)page"
check "links that use the port which is taken here"
count_matches ":$port/" app.link
check "all commands so far shared one connection"
echo "logins: $(logins)"
check "an interactive shell has a terminal"
terminal "setpriv --reuid cyd --regid cyd --init-groups env HOME=$(getent passwd cyd | cut -d: -f6) ROTA_SOCKET=/nowhere rota shell" <<<'test -t 0 && echo "$USER has a terminal in $SLURM_JOB_NAME"'

echo "-- an experiment"
cd ~cyd/code/"my project" || die cd
laptop sh -c "printf 'word\nit is\n\$HOME\n' >words.csv"
check "a sweep takes its settings from a file of the project, and its input from here"
echo piped | laptop rota run --push --detach --params words.csv -- sh -c 'echo "$1 $(cat "$2")"' sh '{word}' - >/dev/null 2>"$SCRATCH/run.log"
silently laptop rota wait @
laptop rota show @ --json | jq -r '.tasks[].last_line'
check "wait brings back the job's status"
silently laptop rota run --detach --after @ -- sh -c 'exit 4'
try laptop rota wait @ 2>"$SCRATCH/wait.log"
check "a refusal comes back as JSON"
try laptop rota show 999 --json 2>"$SCRATCH/show.log" | jq -Rr 'select(test("kind|exit"))'
cd "$SCRATCH" || die cd
laptop rota run --serve -- python3 -m http.server '{port}' >served.link 2>served.log &
await test -s served.link
check "a served command's link works on the laptop"
curl --silent --location --cookie-jar cookies "$(cat served.link)" | grep -o -m1 'Directory listing'

echo "-- several clusters"
check "the saved host is forgotten"
laptop rota host --forget 2>&1
check "commands then look for a local daemon"
refuse 'no Rota daemon is running' laptop squeue
check "squeue -M asks each cluster"
laptop squeue -M lab,other -h -n there -o %j
echo $'#!/bin/sh\n#SBATCH -M lab\ntrue' >script
check "a script that names this cluster is submitted here"
as ada sbatch --parsable script
mkdir -p modules/cluster
for name in lab other; do cp "$TESTS/../tools/modulefiles/cluster/lab" modules/cluster/$name; done
check "the modules choose the host, and qstat follows"
laptop env MODULEPATH="$PWD/modules" bash -c '. /usr/share/lmod/lmod/init/bash
  module load cluster/lab; rota host; module swap cluster/other; rota host; qstat | grep -c there' 2>modules.log
check "an option of ssh is refused as a host"
refuse 'is not a valid host name' laptop rota --host=-oProxyCommand=x status
