# bob can't cancel ada's job, enter it, or read her script, environment or log.
# user: root
# limit: 600
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
SECRET=environment-secret submit_as ada A -o private.log --wrap 'chmod 600 private.log; echo her log; ./park a # script-secret'
parked a
check "bob can't cancel the job"
refuse 'Access/permission denied' as bob scancel $A
check "bob can't get its script from scontrol"
refuse 'Access/permission denied' as bob scontrol write batch_script $A -
check "bob can't get its script from sacct"
refuse 'Access/permission denied' as bob sacct -B -j $A
check "bob can't start a step in it"
refuse 'Access/permission denied' as bob srun --overlap --jobid=$A env
check "bob can't run sstat on it"
refuse 'Access/permission denied' as bob sstat -j $A
check "bob can't read its log"
refuse 'belongs to ada' as bob rota logs $A
check "bob can't cancel it with rota"
refuse 'belongs to ada' as bob rota cancel $A
check "bob can't retry it"
refuse 'belongs to ada' as bob rota retry $A
check "bob can't reconfigure the daemon"
refuse 'Access/permission denied' as bob scontrol reconfigure
check "bob can't raise a priority"
refuse 'Access/permission denied' as bob sbatch --nice=-5 --wrap true
check "not even root's environment gets into her job"
refuse 'belongs to ada' srun --overlap --jobid=$A env
everything() { sacct -P -j $A -o ALL; scontrol show job $A; squeue -o %all; rota jobs --all --json; cat "$LAB"/state/store/* "$LAB/state/jobs/$A.0"/{script,journal}; }
check "bob finds no secret anywhere, and ada only her script's"
for user in bob ada; do echo "$user finds: $(as $user bash -c "A=$A; $(declare -f everything); everything" 2>/dev/null | grep -aoE '[a-z]+-secret' | sort -u | xargs)"; done
check "the job still runs"
squeue -h -j $A -o %T
