# The daemon is killed at each step of making a user, and the next start completes it.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
# Each of these does its work, and then ends the daemon if it is the one named.
mkdir shims
for name in groupadd useradd usermod; do
  program "shims/$name" <<END
#!/bin/sh
/usr/sbin/$name "\$@" || exit
[ "\$(cat $PWD/die-after)" != $name ] || { : >$PWD/die-after; kill -KILL \$PPID; }
END
done
: >die-after
PATH=$PWD/shims:$PATH
site <<<'groups = ["video"]'
whole() {
  await prints active state "$1"
  echo "$(id "$1") $(stat -c '%U %a' "/home/$1" "/home/$1/.bashrc" "/run/scratch/$1" | xargs) $(grep -hc "^$1:" /etc/sub[ug]id | xargs)"
}
for name in groupadd useradd usermod; do
  echo "== after $name"
  echo $name >die-after
  { rota people add "$name-1" --email "$name@uni.example" | head -1; wait "$OWN_DAEMON"; } 2>/dev/null
  echo "group $(grep -c "^$name-1:" /etc/group), user $(grep -c "^$name-1:" /etc/passwd), home $(find /home -name "$name-1" | wc -l)"
  # As if it had got halfway through the home too.
  [ $name != usermod ] || install -d -m 700 -o usermod-1 /home/usermod-1.rota-new
  start_guarded
  whole "$name-1"
done
ls /home
letters
pwck -r /etc/passwd /etc/shadow | grep -c -e -1

echo "== what someone took away is shown, and put back"
rm -r /run/scratch/useradd-1
sed -i /^useradd-1:/d /etc/subuid
rota people provision --dry-run 2>&1
rota people provision 2>&1
rota people provision 2>&1

echo "== a step that fails is named, and nobody is welcomed until it works"
chmod 777 /home
rota people add late --email late@uni.example 2>&1 | dateless
state late
letters
chmod 755 /home
rota people provision >/dev/null
letters
