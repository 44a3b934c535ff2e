# The daemon serves metrics by a setting, without root. Real Prometheus reads them, and answers the dashboard.
# user: root
# limit: 180
unshare_case --net
ip link set lo up
export no_proxy=127.0.0.1
# shellcheck source=tests/system/guarded.sh
. "$TESTS/system/guarded.sh"
EXAMPLES=$TESTS/../examples/monitoring
# Nothing answers at this port, so mail is stuck.
NOTICES='mail = { server = "127.0.0.1", port = 2525, security = "none", from = "rota@lab.example", domain = "lab.example" }'
settings() { printf 'mode = "fence"\n[portal]\nenabled = false\n[metrics]\n%s\n' "${1:+listen = \"127.0.0.1:$1\"}"; }
listeners() { ss -Hltn | awk '{ print $4 }' | xargs -r; }
scrape() { curl -sf "http://127.0.0.1:${PORT:-9410}/metrics"; }
metric() { scrape | grep "^rota_$1" | sort; }
server_pid() { pgrep -P "$OWN_DAEMON" -x rota-metrics; }

configure < <(settings)
start_guarded
check "ports that listen without the setting"
listeners | wc -w
reconfigure < <(settings 9410)
await scrape
check "a reload opens the port"
listeners
check "the process that reads HTTP is not root, and has no capabilities"
awk '/^Uid/ { print ($2 && $3 && $4 ? "not root" : "root") } /^CapEff/ { print $2 }' "/proc/$(server_pid)/status"

# The manual's configuration, with more frequent scrapes.
{
  echo 'global: { scrape_interval: 1s, evaluation_interval: 1s }'
  sed -n '/^rule_files/,/targets/p' "$TESTS/../docs/administrators/health.md" | sed "s|/usr/share/.*/monitoring|$EXAMPLES|"
} >prometheus.yml
(within logins "$PROMETHEUS/prometheus" --config.file prometheus.yml --storage.tsdb.path data \
  --web.listen-address 127.0.0.1:9090 2>prometheus.log) &
disown

check "each alert is silent and fires when it should"
"$PROMETHEUS/promtool" test rules "$TESTS/system/alerts.test.yml" | grep -ow SUCCESS
check "no backup has been made"
metric last_backup
silently rota admin backup backup.db
check "the time of a backup is shown"
metric last_backup | awk -v now="$(date +%s)" '{ print (now - $2 < 600 ? "recent" : $2) }'
silently as cyd rota admin announce 'New disks'
check "mail waits, and its wait grows"
await eval "metric outbox_longest | grep 'mail\"} [1-9]'"
metric outbox_waiting | sed -E 's/ [1-9].*/ SOME/'

for card in 0 1 2; do
  echo 50 >cards/$card.percent
  echo 200 >cards/$card.watts
  echo $((60 + card)) >cards/$card.celsius
done
submit_as ada A --gpus 1 --wrap './park a'
parked a
rounds
ask() { curl -sf http://127.0.0.1:9090/api/v1/query --data-urlencode "query=$1" ${AT:+-d "time=$AT"}; }
# query EXPRESSION: prints how many series Prometheus finds, now or at the time AT.
query() { ask "$1" | jq '.data.result | length'; }
# On a busy machine a later scrape may time out, so the queries are about a moment that had everything.
has_everything() {
  ask 'count(rota_gpu_temperature_celsius >= 60) == 3 and count(rota_gpu_allocated_seconds_total)
    and count(rate(rota_gpu_allocated_seconds_total[5m]))' | jq -e '.data.result[0].value[0]' >moment
}
await has_everything
AT=$(cat moment)
check "each query of the dashboard finds this many series"
jq -r '.panels[] | .title as $title | .targets[] | "\($title)\t\(.expr)"' "$EXAMPLES/dashboard.json" |
  sed 's/[$]instance/127.0.0.1:9410/g; s/[$]__rate_interval/5m/' |
  while IFS=$'\t' read -r title expression; do echo "$title: $(query "$expression")"; done
check "of the alerts' metrics, one machine lacks only this one"
grep -oE 'rota_\w+' "$EXAMPLES/alerts.yml" | sort -u | while read -r name; do [ "$(query "$name")" -gt 0 ] || echo "$name"; done
unset AT

silently rota admin lift-fence --config own.toml
await prints 1 query 'ALERTS{alertname="RotaFenceLifted", alertstate="firing"}'
check "a lifted fence fires its alert, is counted, and is up again"
metric fence

killed=$(server_pid)
kill -KILL "$killed"
await dead "$killed"
await scrape
check "a process that died is replaced"
server_pid | grep -vcx "$killed"
reconfigure < <(settings 9090)
check "a port that is in use is logged, and the daemon goes on"
await grep 'cannot listen on' own.log
grep -o 'cannot serve the metrics: cannot listen on 127.0.0.1:9090' own.log
reconfigure < <(settings 9411)
PORT=9411 await scrape
reconfigure < <(settings)
await prints 127.0.0.1:9090 listeners
check "without the setting only Prometheus listens"
listeners
