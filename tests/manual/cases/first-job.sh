# A student's first day, over SSH from a laptop, as docs/users/first-job.md tells it.
# user: root
# limit: 300
unshare_case --uts
hostname lab
# shellcheck source=tests/apps/laptop.sh
. "$TESTS/apps/laptop.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"
site
silently as bob rota run --gpus 1 --time 4h --name resnet --detach -- sleep 600
silently as bob rota run --gpus 1 --time 2d --name llama --detach -- sleep 600
await_state 2 RUNNING
on_the_laptop() { reader laptop; }
on_the_server() { reader laptop ssh lab; }

open_page docs/users/first-job.md
on_the_laptop
run_block 'ssh lab'
on_the_server
run_block 'rota status'
save_block train.py
run_block 'train.py 3'
run_block '--time 8h --detach'
await_block 'rota logs'
run_block 'rota why'
run_block 'rota cancel'
check "both jobs were cancelled, and only the first had started"
settle 4 5
sacct -nPX -j 4,5 -o State,AllocTRES | sed -E 's/ by [0-9]+//; s/\|.+/, had resources/; s/\|$//'

run_block 'rota notebook --detach'
check "the notebook has one GPU"
cell "$(printed_link)" "import os; print(os.environ['CUDA_VISIBLE_DEVICES'])"
on_the_laptop
start_block '--host lab notebook'
check "the laptop's link opens the same notebook"
answer --location --cookie /dev/null "$(printed_link)"
squeue -h -u ada -o %j
on_the_server
run_block 'rota app stop'
await prints '' squeue -h -u ada

run_block 'rota book'
run_block 'rota portal'
link=$(printed_link)
check "the page of ada's job opens only after she has followed the link"
answer --cookie cookies "${link%/signin*}/jobs/4"
curl --silent --fail --cookie-jar cookies --output signed-in.html "$link"
answer --cookie cookies "${link%/signin*}/jobs/4"
