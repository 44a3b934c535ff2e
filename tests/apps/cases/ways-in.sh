# The variables about cards and tasks, for each way into a job.
# user: root
# limit: 300
# shellcheck source=tests/system/lib.sh
. "$TESTS/system/lib.sh"
# shellcheck source=tests/system/ways-in.sh
. "$TESTS/system/ways-in.sh"
report_variables
ways_that_rota_starts
ways_of_sbatch_and_srun
ways_of_the_embedded_engine
