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
check "outages after a program's own XID"
sinfo -R -h | wc -l
echo 79 >cards/0.xid
await_told cyd "GPU 0 is out"
check "the job's owner is told of the fatal XID"
told ada
check "sinfo gives the reason"
sinfo -R -h -o %E
check "the node is still in use"
sinfo -h -o %T
unpark a
check "the running job is left to complete"
ended $A
submit_as ada C --gpus 3 --wrap true
await_reason $C ReqNodeNotAvail
check "a job for all cards waits for that one"
as ada rota why $C | grep -e '^Job' -e '^GPU 0' | mask
check "a new job gets the sound card that is free"
quietly as ada rota run --gpus 1 -- ./probe
echo "-- it outlasts a restart, and only an administrator ends it"
stop_guarded KILL
start_guarded
# A new daemon reads even a card that is out of service, but only in its first round.
rounds
check "the card is still out of service"
rota status | grep -e 'out of service' | timeless | tr -s ' '
check "ada can't put it back"
fails as ada rota admin resume 0
check "the administrator puts it back"
as cyd rota admin resume 0
echo "-- a card that vanishes comes back by itself"
: >cards/0.lost
await eval 'sinfo -R | grep "driver can no longer find the GPU"'
check "only the lost card is out of service"
rota status --json | jq -c '[.gpus[].out_of_service.why]'
check "the metrics say so"
rota metrics | grep '^rota_gpu_in_service' | sort
unpark b
check "the job on another card completes"
ended $B
check "the job for all cards waits"
job_column %T $C
rm cards/0.lost
check "it completes when the card is back"
ended $C
echo "-- by hand"
check "the administrator takes a card out"
as cyd rota admin suspend 2 --reason "a noisy fan"
check "resuming the machine leaves that card out"
as cyd rota admin resume
check "resuming the card puts it back"
as cyd rota admin resume 2
check "the administrator was told of every change"
told cyd | grep -v '^ '
check "the log has each decision"
as cyd rota admin log --json | jq -r '.[] | [.by, .what, .reason] | join("|")'
