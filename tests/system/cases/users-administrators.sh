# The configuration names the administrators, and SIGHUP changes them.
# user: root
# limit: 600
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
own_daemon <<<$'administrators = ["cyd"]\nnode = { gpus = [] }'
submit_as ada A --wrap 'chmod 600 slurm-*; echo her log; ./park a'
submit_as ada B --begin=now+1hour --wrap true
parked a
check "an administrator reads a user's private log"
as cyd rota logs $A
as cyd scontrol hold $B
check "the owner can't release an administrator's hold"
refuse 'a hold that an administrator set' as ada scontrol release $B
check "nor turn it into her own"
refuse 'a hold that an administrator set' as ada scontrol uhold $B
echo 'administrators = ["@bob"]' >own.toml
kill -HUP $OWN_DAEMON
await as bob scontrol release $B
check "after SIGHUP, cyd is no administrator"
refuse 'Access/permission denied' as cyd scancel $A
echo "-- a daemon without root serves only its own user, and nobody else trusts it"
as ada env ROTA_SOCKET="$PWD/ada.sock" sh -c 'echo $$ >ada.pid; exec rota serve --state ada.state' 2>ada.log &
await as ada env ROTA_SOCKET="$PWD/ada.sock" rota status
chmod 666 ada.sock
check "bob's sbatch refuses ada's daemon"
refuse 'neither root nor you' as bob env ROTA_SOCKET="$PWD/ada.sock" sbatch --wrap true
kill "$(cat ada.pid)"
