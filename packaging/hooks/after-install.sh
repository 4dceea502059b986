# shellcheck shell=sh
if ! getent passwd logferry >/dev/null; then
  getent group logferry >/dev/null || groupadd --system logferry
  useradd --system --gid logferry --home-dir /var/lib/logferry --no-create-home --shell /usr/sbin/nologin \
    --comment "logferry log shipper" logferry
  # Only for a new account: an upgrade must not give back what an operator took away.
  if getent group adm >/dev/null; then usermod --append --groups adm logferry; fi
fi
# The package does not own the state directory, so that no removal can take the spool with it.
[ -d /var/lib/logferry ] || install -d -m 700 -o logferry -g logferry /var/lib/logferry
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
  # An upgrade restarts a service that is running. Nothing here starts or enables one.
  systemctl try-restart logferry.service || true
fi
