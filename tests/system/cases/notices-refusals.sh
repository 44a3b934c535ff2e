# Mail is given up only when its recipient is refused.
# user: root
# limit: 120
# shellcheck source=tests/system/sink.sh
. "$TESTS/system/sink.sh"
NOTICES='ca_file = "ca.pem"'
configure < <(mail_settings starttls "$STARTTLS_PORT")
start_guarded
# The refusal of the recipient comes first. Later, it could also meet the retry of a mail that is waiting.
check "only the refusal of the recipient gives a mail up"
while read -r command answer; do
  echo "$answer" >"refuse-$command"
  echo "$command $answer: $(as cyd rota admin outbox --test --json 2>/dev/null | jq -r '.[].state')"
  rm "refuse-$command"
done <<'END'
RCPT 550 5.1.1 No such user
MAIL 530 5.7.0 Authentication required
MAIL 550 Not from you
RCPT 554 5.7.1 Relay access denied
RCPT 550 5.1.8 Sender address rejected
DATA 550 5.4.5 Daily sending limit exceeded
END
check "all but the first arrive afterwards"
mails 5
