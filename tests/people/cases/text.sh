# Names, comments and course lists stay text in every file and mail header.
# user: root
# limit: 180
# shellcheck source=tests/people/lib.sh
. "$TESTS/people/lib.sh"
site </dev/null
start_sshd
start_provider
key dee
EVIL=$'Dee: $(touch /run/owned) `id`; "x", y=z\r\nBcc: spy@evil.example\nroot2::0:0::/:/bin/sh\e[2J'
apply "$(ticket s1)" "$(jq -n --arg evil "$EVIL" --arg key "$(cut -d' ' -f1,2 dee.pub) $EVIL" \
  '{ user: "dee", name: $evil, purpose: $evil, $key }')"
apply "$(ticket not-verified)" '{ "user": "eve", "name": "Eve", "email": "eve@uni.example\nBcc: spy@evil.example" }'
people cyd approve dee
rota people suspend dee --reason "$EVIL" >/dev/null
install -d -o dee ~dee/.ssh && install -o dee dee.pub ~dee/.ssh/authorized_keys
enter dee dee true
rota people restore dee >/dev/null
getent passwd dee root2
cut -d' ' -f1,3- /run/state/people/keys/dee
rm -r ~dee/.ssh
enter dee dee whoami
await outbox_is_empty
jq -r '.headers | sort | join(" ")' mail | sort -u
letters
people cyd show dee
ls /run/owned 2>&1

echo "== a course list"
printf '\xef\xbb\xbfDeep Learning;;;\r\n;;;\r\nFirst name;Surname;Email address;Username;Grade\r\n' >course.csv
printf '%s\r\n' 'Zoë;Müller;zoe@uni.example;zoe;1' '=cmd();"x""y";li@uni.example;;' 'Ada;L;ada@lab.example;;' \
  'Max;M;max@uni.example;root;' 'Dee;N;s1@uni.example;;' 'Zed;Z;zoe@uni.example;zed;' 'Total;;;;6' >>course.csv
people ada import course.csv
people bob import course.csv --yes
people bob import course.csv --skip-problems | tail -3
getent passwd zoe
people bob import course.csv --skip-problems --yes | grep -v error
getent passwd zoe
people bob import course.csv --skip-problems --yes | grep -i -e zoë -e cmd
letters
rota people invite li@uni.example --as student | dateless
apply "$(invitation li@uni.example)" '{ "user": "li", "name": "Li" }'
id li
