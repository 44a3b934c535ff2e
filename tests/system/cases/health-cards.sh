# A fatal XID or a lost card takes that card out of service, and no other.
# user: root
# limit: 600
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
configure </dev/null
start_guarded
submit_as ada A --gpus 1 --wrap './park a'
submit_as bob B --gpus 1 --wrap './park b'
parked a b
echo "-- a program's own error, and then the card's"
echo 13 >cards/0.xid
await test ! -e cards/0.xid
rounds
sinfo -R -h | wc -l
echo 79 >cards/0.xid
await_told cyd "GPU 0 is out"
told ada
sinfo -R -h -o %E
sinfo -h -o %T
unpark a
ended $A
submit_as ada C --gpus 3 --wrap true
await_reason $C ReqNodeNotAvail
as ada rota why $C | grep -e '^Job' -e '^GPU 0' | mask
as ada rota run --gpus 1 -- ./probe 2>/dev/null
echo "-- it outlasts a restart, and only an administrator ends it"
stop_guarded KILL
start_guarded
rota status | grep -e 'out of service' | timeless | tr -s ' '
as ada rota admin resume 0
as cyd rota admin resume 0
echo "-- a card that vanishes comes back by itself"
: >cards/0.lost
await eval 'sinfo -R | grep "driver has lost it"'
rota status --json | jq -c '[.gpus[].out_of_service.why]'
rota metrics | grep '^rota_gpu_in_service' | sort
unpark b
ended $B
job_column %T $C
rm cards/0.lost
ended $C
echo "-- by hand"
as cyd rota admin suspend 2 --reason "a noisy fan"
as cyd rota admin resume
as cyd rota admin resume 2
told cyd | grep -v '^ '
as cyd rota admin log --json | jq -r '.[] | [.by, .what, .reason] | join("|")'
