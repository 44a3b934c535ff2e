# The recipe for serving a model, as it is written. It downloads a model of 350 MB from huggingface.co.
# user: root
# limit: 1200
# shellcheck source=tests/training/recipes.sh
. "$TESTS/training/recipes.sh"

open_recipe serving
save_block app.py
run_block --serve
reader laptop
start_block 'app open'
link=$(printed_link)
check "the link opens Gradio's page"
curl --silent --location --cookie /dev/null "$link" | count_matches -m 1 'window.gradio_config'
check "the page is closed without the token"
answer "${link%%\?*}"
reader_runs "LINK='$link'"
run_block curl
run_block cancel
finish 1
