# bob can't reach ada's notebook, its kernels or her TensorBoard, by any port or socket.
# user: root
# limit: 300
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
site
ports() { ss --no-header --listening --tcp --udp --numeric --extended | grep -c "uid:$(id -u ada) "; }
notebook=$(app ada jupyterlab)
board=$(app ada tensorboard)
define_files bob <<<"$FILES"
own=$(app bob files)
check "ada's notebook works"
cell "$notebook" 'import multiprocessing, time
child = multiprocessing.get_context("fork").Process(target=print, args=["a kernel runs, and its children can print"])
child.start(); child.join(); time.sleep(1)'
check "ada's TensorBoard works"
curl --silent "$board" | grep -om1 '<title>TensorBoard</title>'
port=$(cut -d/ -f3 <<<"$notebook")
check "her two apps share a port, and bob has another"
[ "$port" = "$(cut -d/ -f3 <<<"$board")" ] && [ "$port" != "$(cut -d/ -f3 <<<"$own")" ] && echo "each has one port"
check "her apps open no port themselves"
echo "ports that ada's processes opened: $(ports)"

echo "-- her port, even knowing the paths"
check "each app refuses a request with no token, and one with bob's"
for link in "$notebook" "$board"; do
  answer "${link%%\?*}"
  answer "${link%%\?*}?${own##*\?}"
done | xargs
check "the port's root is refused"
answer "http://$port/"
check "bob's own link is refused there"
answer "http://$port/$(cut -d/ -f4- <<<"$own")"
check "bob's port refuses ada's link"
answer "http://$(cut -d/ -f3 <<<"$own")/$(cut -d/ -f4- <<<"$notebook")"
echo "-- her cookie, from a page of his"
check "it is refused"
answer --cookie "rota-token=${notebook##*=}" --header "Origin: http://$(cut -d/ -f3 <<<"$own")" "${notebook%%\?*}"
check "the same cookie works from her own page"
answer --cookie "rota-token=${notebook##*=}" --header "Origin: http://$port" "${notebook%%\?*}"

echo "-- every socket that her processes listen on"
program reach.py <<'END'
#!/usr/bin/python3
import socket, sys
for path in sys.argv[1:]:
    try:
        socket.socket(socket.AF_UNIX).connect(path.replace("@", "\0", 1) if path.startswith("@") else path)
        print("reached", path)
    except PermissionError:
        print("denied")
END
pids=$(pgrep -u ada | paste -sd'|')
mapfile -t sockets < <(ss --no-header --listening --unix --processes | grep -E "pid=($pids)," | awk '{ print $5 }'; echo own.state/jobs/2.0/tmp/app/socket)
check "bob can't connect to any"
((${#sockets[@]} > 6)) && as bob ./reach.py "${sockets[@]}" | sort -u
check "bob can't open her app"
refuse "you have no app 1" as bob rota app open 1
check "bob can't enter her job"
refuse "belongs to ada" as bob rota shell 1 -- true

echo "-- nobody can take her port, with the daemon or without, and it stays hers"
take() { as bob /usr/bin/python3 -c "import socket; socket.create_server(('127.0.0.1', ${port#*:}), reuse_port=True)" 2>&1 | grep -o 'already in use'; }
check "bob can't bind it"
take
stop_guarded TERM
check "bob can't bind it with no daemon"
take
start_guarded
quietly as ada rota cancel --all
await eval '! pgrep -u ada'
check "bob can't bind it when her apps have ended"
take
check "her next app has it"
[ "$(app ada tensorboard | cut -d/ -f3)" = "$port" ] && echo "the same port"
