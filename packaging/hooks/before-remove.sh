# shellcheck shell=sh
if [ -d /run/systemd/system ]; then systemctl stop logferry.service || true; fi
if command -v systemctl >/dev/null; then systemctl --quiet --no-reload disable logferry.service || true; fi
if [ -d /var/lib/logferry/pipelines ]; then
  echo "logferry: /var/lib/logferry is kept. It may hold records that have not been shipped." >&2
fi
