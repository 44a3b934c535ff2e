# A backup is made while jobs are submitted, and restored after the state is lost.
# user: root
# limit: 120
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
own_daemon <<<'node = { name = "node1", cpus = 4, memory = "1G", gpus = [] }'
restart() { rota serve --config own.toml --state own.state 2>own.log & OWN_DAEMON=$!; await rota status; }
stop() { kill $OWN_DAEMON; wait $OWN_DAEMON; }
submit_as ada A --wrap 'exit 4'
submit_as ada B --wrap './park b'
submit_as bob C --dependency="afterany:$B" --export=ALL,WORD=kept --wrap 'echo $WORD >>c.ran'
as cyd rota book --cpus 1 tomorrow --name mine >/dev/null 2>&1
finish "$A"
parked b
as cyd sh -c 'until test -e enough; do sbatch --parsable --hold --wrap true; done' >busy &
busy=$!
await test -s busy
before=$(tail -n 1 busy)
try rota admin backup backup.db 2>&1 | mask | sed 's/ (.*//'
touch enough && wait $busy
stat -c '%a %U' backup.db

echo "-- refusals"
try as ada rota admin backup mine.db 2>&1 | mask
try rota admin backup own.toml 2>&1 | mask
try rota admin restore backup.db 2>&1 | mask
stop
try rota admin restore --state own.state backup.db 2>&1 | mask
restart
unpark b
finish "$C"
stop
head -c 20000 backup.db >short.db
for file in short.db own.toml; do try rota admin restore --state own.state $file 2>&1; done

echo "-- restored over the old store, and then with none"
for _ in old none; do
  try rota admin restore --state own.state backup.db 2>&1 | mask | sed -E 's/before-[0-9]+/before-TIME/; s/[0-9]+ waiting/N waiting/'
  restart
  sacct -nPX -a -j "$A,$B,$C,$before" -o User,State,ExitCode
  rota bookings --json | jq -r '.[].reservation'
  scontrol release "$C" && finish "$C"
  [ "$(as ada sbatch --parsable --hold --wrap true)" -gt "$(tail -n 1 busy)" ] && echo "no id is given out again"
  stop
  rm -r own.state
done
xargs <c.ran
restart
