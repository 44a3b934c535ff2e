# Announcements, the login message, and asking for help.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
NOTICES+="
[[notices.webhooks]]
format = 'slack'
url = 'https://localhost:$HOOK_PORT/hook'"
site </dev/null
start_sshd
key dee
rota people add dee --email dee@uni.example --as guest --sponsor ada --until +3d >/dev/null
check "removing a user warns about their logins"
rota people add gone --email gone@uni.example >/dev/null
rota people remove gone >/dev/null
quietly rota keys add dee.pub --user dee
as bob sbatch --quiet --wait -o /dev/null --wrap true
letters >/dev/null
at_login() { echo exit | ssh -i dee dee@lab bash -li 2>/dev/null | grep -E '^[A-Z][a-z]+: ' | sed -E 's/[0-9.]+[BKMGT] of [0-9.]+[BKMGT]/SOME/; s/: +/: /' | dateless; }

echo "== an announcement, and maintenance"
silently as cyd rota admin announce 'The file server has failed'
silently as cyd rota admin maintenance --from +1d --for 2h --reason 'New drivers'
check "everyone gets the announcement, and those who use the machine hear of the maintenance"
letters
check "the chat gets the announcement"
jq -r .body.text posts | head -1
curl -s -b jar -c jar -o /dev/null "$(quietly as dee rota portal)"
check "the portal shows it"
curl -s -b jar http://127.0.0.1:8740/ | grep -o 'The file server has failed'

echo "== at login"
silently as dee rota book --gpus 1 --for 1h
submit_as dee A --hold --wrap true
silently as cyd rota admin suspend 2 --reason 'fan broken'
# A login doesn't wait for a daemon that is slow.
await eval 'at_login >shown; grep Storage shown'
check "dee's login shows the news, troubles, bookings, jobs, storage and her access"
cat shown
check "she asks for more time"
people dee renew
check "her host's login says so"
as ada rota motd | tail -1 | tr -s ' '
check "her host renews"
people ada renew dee
check "a second renewal changes nothing"
people ada renew dee
echo "== with a daemon that hangs, and with none"
kill -STOP "$OWN_DAEMON"
check "with a daemon that hangs, a login shows the news"
at_login
kill -CONT "$OWN_DAEMON"
stop_guarded TERM
check "with no daemon, a login shows the news"
at_login
check "a command over SSH sees no message"
enter dee dee echo scp sees only this
start_guarded
letters >/dev/null

echo "== help"
cat >train.sh <<'END'
#!/bin/sh
export HF_TOKEN=swordfish1
echo "logging in with $WANDB_API_KEY to https://dee:swordfish2@example.org"
printf '10%%\r100%%\n\033[31mRuntimeError: no GPU\n'
exit 3
END
export WANDB_API_KEY=swordfish3 UNRELATED=swordfish4
submit_as dee B -t 10 train.sh --password swordfish5
finish "$B"
check "the message is shown first, with its secrets hidden"
as dee rota support -m 'It worked yesterday' 2>&1 | mask | dateless | sed -E 's/(Rota ).*, on .*/\1VERSION/; s/(waiting|for) [0-9]+s/\1 SECONDS/g'
check "bob can't ask about dee's job"
as bob rota support "$B" 2>&1 | mask
check "no mail is sent"
letters
check "with --yes it is sent"
as dee rota support "$B" --yes 2>&1 | tail -1
check "lines of the mail with a secret"
letter cyd@lab.example 'asks for help' | count_matches -e swordfish
check "a second message must wait"
as dee rota support "$B" --yes 2>&1 | tail -2
