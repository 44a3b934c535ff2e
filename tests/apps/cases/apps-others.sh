# code-server opens, and sites and users add apps of their own.
# user: root
# limit: 300
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
mkdir apps
printf 'description = "Browse a folder"\n%s\n' "$FILES" >apps/files.toml
site
link=$(app ada code-server)
check "code-server's page loads"
curl --silent --location --cookie-jar jar "$link" | grep -om1 'vscode-workbench-web-configuration'
socket=(--max-time 2 --cookie jar -H 'Connection: Upgrade' -H 'Upgrade: websocket' -H 'Sec-WebSocket-Version: 13' -H 'Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==')
check "its WebSocket is accepted, and stays open until curl gives up"
fails answer "${socket[@]}" -H "Origin: $(cut -d/ -f1-3 <<<"$link")" "${link%%\?*}?reconnectionToken=a"
check "it can be stopped"
as ada rota app stop code-server 2>&1
await eval '! pgrep -u ada -f code-server'

echo "-- the site's, and a user's that is like it"
mkdir -p pages/inner
echo hello >pages/inner/index.html
link=$(app bob files -- --directory pages)
check "the site's app serves a folder"
curl --silent --location --cookie-jar jar "${link%%\?*}inner?${link##*\?}"
define_files ada <<<$'like = "files"\ndescription = "My files"'
check "ada's own definition replaces the site's"
as ada rota app list | grep '^files'
check "bob's app is listed, with no GPU"
as bob rota app --json | jq -c '.yours[] | [.name, .gpus]'
check "opening it again gives its link"
[ "$(quietly as bob rota app open --detach)" = "$link" ] && echo "the same link"

echo "-- mistakes"
define_files ada <<<$'program = "x"\nargumnets = []'
check "a misspelt key is named"
refuse 'files.toml:2: unknown field `argumnets`' as ada rota app start files
define_files ada <<<$'program = "x"\narguments = ["{port}", "{secret}"]'
check "a secret among the arguments is refused"
refuse 'is not allowed in the arguments' as ada rota app start files
check "a misspelt app gets a suggestion"
refuse 'did you mean tensorboard?' as ada rota app start tensorbord

echo "-- a daemon without root has the app make its own network"
install -d -o cyd alone
export ROTA_SOCKET=$PWD/alone/socket
define_files cyd <<<"$FILES"
at_exit 'export ROTA_SOCKET=$SCRATCH/own.sock'
login cyd rota serve --state alone/state 2>alone.log &
await as cyd rota status
check "the app answers"
answer "$(app cyd files)"
check "ports that it opened on the machine's network"
ss --no-header --listening --tcp --numeric --processes | count_matches -E "pid=($(pgrep -u cyd python3)),"
quietly as cyd rota app stop
await prints "" as cyd squeue -h
