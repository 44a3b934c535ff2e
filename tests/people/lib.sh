# shellcheck shell=bash
# For cases about people: a machine of the case's own, with its own users, homes, network, sshd and mail server.
# ada and bob are employees there, and cyd administers.

unshare_case --mount --net
cp -a /etc etc
mount --bind etc /etc
for folder in /run /home /usr/local /var/log; do mount -t tmpfs -o mode=755 own "$folder"; done
mkdir /run/sshd /run/state /run/scratch /usr/local/bin
ip link set lo up
# sshd trusts no keys below /tmp.
ln -s /run/state own.state
# shellcheck source=tests/system/sink.sh
. "$TESTS/system/sink.sh"
NODE_PROGRAM=$NODE_JS/conda/bin/node
PATH=$LAB/bin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
export no_proxy=127.0.0.1,localhost
unset SSH_CONNECTION SSH_AUTH_SOCK SSL_CERT_FILE
cat ca.pem >>/etc/ssl/certs/ca-certificates.crt
echo 'not so secret' >client-secret
# shellcheck disable=SC2034 # for configure
NOTICES="ca_file = 'ca.pem'
$(mail_settings starttls "$STARTTLS_PORT")"
ISSUER=https://localhost:9443

# settings <MORE: all that goes on from [guard]. MORE goes on from [people].
settings() {
  cat <<END
[[partitions]]
name = "gpu"
[[partitions]]
name = "study"
[accounts]
vision = { users = ["ada"], managers = ["bob"] }
speech = {}
[[storage.areas]]
name = "scratch"
path = "/run/scratch/{user}"
[portal]
listen = "127.0.0.1:8740"
oidc = { name = "University", issuer = "$ISSUER", client_id = "rota", secret_file = "client-secret" }
[people]
requests = true
login_host = "gpu.lab.example"
END
  cat
}
site() { configure < <(settings) && start_guarded; }

# start_sshd: with Debian's own configuration, and then Rota's.
start_sshd() {
  rm -f /etc/ssh/sshd_config.d/*
  cp /usr/share/openssh/sshd_config /etc/ssh/sshd_config
  printf 'ListenAddress 127.0.0.1\nPasswordAuthentication no\nSetEnv ROTA_SOCKET=%s PATH=%s\n' "$ROTA_SOCKET" "$PATH" >>/etc/ssh/sshd_config
  printf 'Host *\n  StrictHostKeyChecking no\n  BatchMode yes\n  HostName 127.0.0.1\n' >/etc/ssh/ssh_config
  ssh-keygen -A >/dev/null
  echo "127.0.0.1 $(cat /etc/ssh/ssh_host_ed25519_key.pub)" >/etc/ssh/ssh_known_hosts
  (within logins /usr/sbin/sshd -E "$PWD/sshd.log")
  await test -s /run/sshd.pid
  silently rota people setup --yes
  await ssh-keyscan -t ed25519 127.0.0.1
}

start_provider() {
  (within daemon "$NODE_PROGRAM" --no-warnings "$TESTS/people/provider.js" 2>provider.log) &
  disown
  await curl -sf --cacert ca.pem "$ISSUER/.well-known/openid-configuration"
}

# at_provider URL NAME: signs in there as a browser would, and prints the address that it sends people back to.
at_provider() {
  local url=$1 jar=$SCRATCH/jar.$RANDOM form=()
  while [[ $url = "$ISSUER"/* ]]; do
    form=()
    if [[ $url = */interaction/* ]]; then
      form=(-d prompt=consent)
      curl -s --cacert ca.pem -b "$jar" "$url" | grep -q 'value="login"' && form=(-d prompt=login --data-urlencode "login=$2" -d password=any)
    fi
    url=$(curl -s --cacert ca.pem -b "$jar" -c "$jar" -o /dev/null -w '%{redirect_url}' "${form[@]}" "$url")
  done
  echo "$url"
}

# post PATH JSON [CURL-OPTION...]
post() { curl -s -H 'Origin: http://127.0.0.1:8740' --json "$2" "${@:3}" "http://127.0.0.1:8740/api/v1/$1"; }

# sign_in NAME: at the provider. Prints the portal's answer.
sign_in() {
  local begun back
  begun=$(post session/oidc/begin '{}')
  back=$(at_provider "$(jq -r .url <<<"$begun")" "$1")
  post session/oidc/finish "$(jq --arg back "$back" '{ binding } + ($back | capture("code=(?<code>[^&]*).*state=(?<state>[^&]*)"))' <<<"$begun")"
}

# apply TICKET JSON: asks for access, and prints the answer. ticket NAME. invitation ADDRESS.
apply() { post access "$(jq --arg ticket "$1" '{ $ticket } + .' <<<"$2")" | jq -r '.lines[0] // "refused: \(.error.message)"'; }
ticket() { sign_in "$1" | jq -r '.url | sub(".*="; "")'; }
invitation() { letter "$1" invites | sed -n 's/.*ticket=//p'; }

# letter ADDRESS SUBJECT: waits for such a mail, and prints the last one's body.
letter() {
  # shellcheck disable=SC2016,SC2317 # for jq, through await
  find_letter() { jq -ers --arg to "$1" --arg subject "$2" 'map(select(.to[0] == $to and (.subject | test($subject)))) | last.body' mail; }
  await find_letter "$@"
  find_letter "$@"
}

# letters: all that were sent since the last call, by address.
letters() {
  await outbox_is_empty
  jq -r '"\(.to | join(" ")): \(.subject)"' mail | dateless | sort -s -k1,1
  : >mail
}
dateless() { sed -E 's/[0-9]{1,2} [A-Z][a-z]{2} 20[0-9]{2}( [0-9:]{5})?/DATE/g; s/SHA256:[^ ,]+/FINGERPRINT/g' | timeless; }

# people USER ARGUMENT...: shows what `rota people` says.
people() { as "$1" rota people "${@:2}" 2>&1 | dateless; }
state() { rota people --all --json | jq -r ".[] | select(.user == \"$1\").state"; }

# key NAME: makes NAME and NAME.pub. enter USER KEY COMMAND...: by SSH, with the server's words if it refuses.
key() { ssh-keygen -qt ed25519 -N '' -C "$1@laptop" -f "$1"; }
enter() { ssh -i "$SCRATCH/$2" "$1@lab" "${@:3}" 2>&1 | tr -d '\r' | sed -E '/^$/d; s/^Connection closed.*|.*Permission denied \(.*/refused/' | dateless; }
