# On Slurm, the signal of --resume reaches the tasks of srun on every node, and none of their workers.
# user: root
# limit: 180
# shellcheck source=tests/cluster/lib.sh
. "$TESTS/cluster/lib.sh"
program train <<'END'
#!/usr/bin/perl
exit if $ENV{SLURM_RESTART_COUNT};
my $role = "task";
sub note { open my $file, ">>", $_[0]; print $file "$role $ENV{SLURM_PROCID}\n" }
$SIG{USR1} = sub { note "saved"; exit };
$0 = $role = "worker" unless fork;
note "ready";
sleep 1 while 1;
END
run ada A --nodes 2 --resume=1 -- srun ./train
run ada B --resume=1 --signal USR1@3 -- sh -c 'touch unaware; exec sleep 600'
await eval '[ $(wc -l <ready) = 4 ] && [ -e unaware ]'
# Slurm sends the same before the limit.
as ada scancel --batch --signal USR1 "$A" "$B"
await prints 1 job "$A" .restarts
sort saved

echo "-- a job with no handler is told"
await prints 1 job "$B" .restarts
as ada rota logs "$B" 2>/dev/null | grep -o 'no process of job .* handled SIGUSR1' | mask
told ada "job $B did not save its work"
