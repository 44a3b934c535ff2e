# A new user gets neither the ids nor the name of a folder that a deleted user left behind.
# user: root
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site <<<''

silently rota people add fay --as employee
last=$(id -u fay)
mkdir -m 700 /home/dora
chown "$((last + 1)):$((last + 2))" /home/dora
silently rota people add mei --as employee
echo "ids that were skipped: $(($(id -u mei) - last - 1))"
check "the administrator is told why the name is taken"
refuse "the folder /home/dora exists" rota people add dora --as employee
