# The recipe for uv, with real uv and no network.
# user: root
# limit: 200
# shellcheck source=tests/apps/lib.sh
. "$TESTS/apps/lib.sh"
# shellcheck source=tests/manual/lib.sh
. "$TESTS/manual/lib.sh"
mkdir tools
ln -s "$INSTALLERS/python/bin/uv" tools/
PATH=$PWD/tools:$PATH
export UV_OFFLINE=1 UV_FIND_LINKS=$RECIPE_WHEELS UV_PYTHON=/usr/bin/python3
site

open_page docs/recipes/uv.md
reader login ada
reader_runs cd
run_block 'uv add numpy'
save_block fit.py
run_block 'uv run fit.py'
save_block .rota.toml
run_block 'python fit.py'
check "the second job took its GPU and its time limit from the file"
sacct -nPX -j 2 -o Timelimit,AllocTRES | sed -E 's/\|.*(gres.gpu=[0-9]).*/ \1/'
