# Under WSL2 the cards are found, and Rota says that it can't keep jobs to theirs.
# user: root
# limit: 600
# shellcheck source=tests/nvml/describe.sh
. "$TESTS/nvml/describe.sh"
on_machine wsl2
configure </dev/null
check
start_guarded
rota status --json | jq -c '.enforced | [.gpus, .memory, .shortfall]'
job --gpus rtx4090:1
