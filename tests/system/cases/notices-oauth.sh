# Mail goes through a server that takes only XOAUTH2, with a token that Rota fetches.
# user: root
# limit: 120
# shellcheck source=tests/system/sink.sh
. "$TESTS/system/sink.sh"
: >oauth
echo 's3cret&word' >secret
echo '1//consent' >refresh-token
NOTICES='ca_file = "ca.pem"'
# oauth_settings LINE
oauth_settings() {
  mail_settings starttls "$STARTTLS_PORT" | sed '/^password_file/d; s/^user.*/user = "rota@lab.example"/'
  printf '[notices.mail.oauth]\ntoken_url = "https://localhost:%s/token"\nclient_id = "rota"\nsecret_file = "secret"\n%s\n' "$HOOK_PORT" "$1"
}
send_test() { as cyd rota admin outbox --test --json 2>>test.log | jq -r '.[] | .error // .state' | sed -E 's/localhost:[0-9]+/SERVER/'; }
# A mail that has failed is tried again later, so its error is read from the daemon's log.
await_error() {
  as cyd rota admin outbox --test &>>test.log || true
  await grep -e "$1" own.log
  grep -m1 -o -e "$1.*" own.log | sed -E 's/localhost:[0-9]+/SERVER/'
}

configure < <(mail_settings starttls "$STARTTLS_PORT")
start_guarded
check "the server takes no password"
await_error 'No compatible authentication'
reconfigure < <(oauth_settings 'scope = "https://mail.example/.default"')
check "with the client's own credentials, that mail and a new one arrive"
send_test
mails 2
check "one token served for both"
jq -c . grants

: >oauth
check "a revoked token is refused"
await_error 'permanent error (535)'
check "the mail then arrives with a new token"
mails 1

reconfigure < <(oauth_settings 'refresh_token_file = "refresh-token"')
check "a refresh token works too"
send_test
tail -1 grants | jq -c .

echo wrong >secret
reconfigure < <(oauth_settings '')
check "a wrong secret shows the provider's answer"
await_error 'cannot get an access token'
check "lines of the log with a secret or a token"
cat oauth refresh-token - <<<'s3cret&word' | grep -cFf - own.log || true
check "the secret is never sent without TLS"
configure < <(oauth_settings '' | sed 's/https:/http:/')
refuse 'token_url must start with https://' rota serve --check --config own.toml
