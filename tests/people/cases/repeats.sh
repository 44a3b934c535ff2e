# Administrative commands can be repeated: the second time they succeed, say so, and leave no trace.
# user: root
# limit: 240
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site </dev/null

# footprint: the log, the people, and the number of notices. Every notice here is mailed.
footprint() {
  rota admin log -n 1000 --json
  rota people --all --json
  rota admin outbox --json | count_matches '"subject"'
}
# again COMMAND...: shows the command, what it says, and any difference that it makes.
again() {
  footprint >before
  "$@" &>said
  echo "\$ $*"
  sed -E '/ends their SSH sessions/d; s/( on node1), .*/\1/; s/^/  /' said | dateless
  footprint | diff before -
}
twice() {
  silently "$@"
  again "$@"
}

check "cards and the machine"
twice rota admin suspend 2 --reason fan
twice rota admin resume 2
twice scontrol update NodeName=node1 State=DRAIN Reason=dust
twice scontrol update NodeName=node1 State=RESUME
silently rota admin maintenance --drain --for 3h --reason driver
await_told cyd 'ready for maintenance'
again rota admin maintenance --drain --for 3h --reason driver
twice rota admin resume
twice rota admin maintenance --gpu 1 --from +2d --for 3h --reason fan
twice rota bookings release 2
twice rota admin announce 'New disks'
twice rota link bin
echo '# An edit.' >>own.toml
twice scontrol reconfigure

check "people"
twice rota people add dee --as student --sponsor ada --account vision --email dee@uni.example
twice rota people change dee --partitions study
twice rota people renew dee --until +900d
twice rota people renew dee
twice rota people role dee manager speech
twice rota people role dee manager speech --remove
twice rota admin identity dee 4711
key dee
twice rota keys add dee.pub --user dee
twice rota keys remove dee@laptop --user dee
as dee sbatch --quiet --hold --wrap true
twice rota people suspend dee --reason lost
twice rota people cancel-jobs dee
twice rota people restore dee
twice rota people remove dee
twice rota people invite gus@uni.example --as guest --sponsor ada
twice rota people remove gus@uni.example
printf 'Username,Email\nzoe,zoe@uni.example\n,kim@uni.example\n' >course.csv
twice rota people import course.csv --account vision --sponsor ada --yes
silently as bob rota people ask --as student --sponsor ada
twice as ada rota people confirm bob
twice rota people approve bob
silently as ada rota people ask --as employee
twice rota people decline ada --reason 'not needed'
twice rota people provision
twice rota people setup --undo --yes

check "a name that Rota never knew is still an error"
refuse 'no person called' rota people remove guss@uni.example
refuse 'no SSH key is called' rota keys remove bob@laptop --user bob
refuse 'no current or upcoming booking 9' rota bookings release 9
check "a role from the configuration is not taken for gone"
refuse 'to remove this role, edit the configuration' rota people role bob manager vision --remove
refuse 'to remove this role, edit the configuration' rota people role cyd administrator --remove
check "other times or another text are no repeat"
silently rota admin maintenance --gpu 1 --from +2d --for 3h --reason fan
silently rota admin maintenance --gpu 1 --from +3d --for 3h --reason fan
silently rota admin announce 'New cards'
rota admin log -n 3 --json | jq -r '.[-3:][].what' | cut -d' ' -f1-3
