# shellcheck shell=bash
# What the server scripts, tests/setup and tests/run share: the cache, installers and process control.
# The process functions keep NAME.pid and NAME.log in $STATE, which the sourcing script sets.

CACHE=${XDG_CACHE_HOME:-$HOME/.cache}/logferry-tests
PATH=$PATH:/usr/sbin:/sbin
mkdir -p "$CACHE"

die() {
  echo "${0##*/}: $*" >&2
  exit 1
}

# Prints the comment at the top of the calling script.
usage() {
  sed -n '2,/^[^#]/s/^# \{0,1\}//p' "$0" >&2
  exit 2
}

# await SECONDS COMMAND...: polls until the command succeeds.
await() {
  local deadline=$((SECONDS + $1))
  shift
  until "$@"; do
    ((SECONDS < deadline)) || die "timed out waiting for: $* (see $STATE/*.log)"
    sleep 0.25
  done
}

http_get() { curl --noproxy '*' --silent --fail --max-time 5 "$@"; }

# --- Installing ---

# install_once NAME RECIPE COMMAND...: runs COMMAND to fill $CACHE/NAME, unless it has already succeeded with
# the same RECIPE (any text that names what is installed). Concurrent callers take turns.
install_once() {
  local dir=$CACHE/$1 recipe=$2
  shift 2
  (
    flock 9
    [[ -f $dir/.recipe && $(<"$dir/.recipe") == "$recipe" ]] && exit
    echo "installing $dir" >&2
    "$@" >&2
    echo "$recipe" >"$dir/.recipe"
  ) 9>"$dir.lock"
}

# install_apt PACKAGE...: installs the missing ones, and starts none of their services.
install_apt() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  command -v apt-get >/dev/null || die "there is no apt-get here; install the equivalents of: ${missing[*]}"
  ((EUID == 0)) || as_root=(sudo)
  echo "installing ${missing[*]}" >&2
  # shellcheck disable=SC2016 # the inner shell expands these
  "${as_root[@]}" bash -euc '
    policy=/usr/sbin/policy-rc.d
    if [ ! -e $policy ]; then
      trap "rm -f $policy" EXIT
      printf "#!/bin/sh\nexit 101\n" >$policy
      chmod +x $policy
    fi
    export DEBIAN_FRONTEND=noninteractive
    apt-get -qq update
    apt-get -qq -y -o DPkg::Lock::Timeout=600 --no-install-recommends install "$@"
  ' apt "${missing[@]}" >&2
}

# install_conda NAME SPEC: a conda-forge package, with its programs in $CACHE/NAME/bin.
install_conda() { install_once "$1" "$2" create_conda_prefix "$CACHE/$1" "$2"; }

create_conda_prefix() {
  command -v micromamba >/dev/null || die "micromamba is needed to install $2 from conda-forge, and is not on" \
    "PATH. Install it (https://mamba.readthedocs.io/en/latest/installation/micromamba-installation.html)" \
    "and run tests/setup again."
  rm -rf "$1"
  micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "$2"
}

install_java() {
  command -v javac >/dev/null || install_apt default-jdk-headless
  command -v mvn >/dev/null || install_apt maven
}

# install_jars NAME GROUP:ARTIFACT:VERSION...: those jars and all that they need, in $CACHE/NAME/jars.
install_jars() {
  install_java
  install_once "$1" "${*:2}" copy_jars "$CACHE/$1" "${@:2}"
}

copy_jars() {
  local dir=$1 coordinates group artifact version
  shift
  rm -rf "$dir"
  mkdir -p "$dir"
  {
    echo '<project><modelVersion>4.0.0</modelVersion>'
    echo '<groupId>logferry</groupId><artifactId>test-jars</artifactId><version>0</version><dependencies>'
    for coordinates; do
      IFS=: read -r group artifact version <<<"$coordinates"
      echo "<dependency><groupId>$group</groupId><artifactId>$artifact</artifactId>"
      echo "<version>$version</version></dependency>"
    done
    echo '</dependencies></project>'
  } >"$dir/pom.xml"
  mvn --batch-mode --quiet --file "$dir/pom.xml" org.apache.maven.plugins:maven-dependency-plugin:2.8:copy-dependencies \
    -DincludeScope=runtime -DoutputDirectory="$dir/jars"
}

# --- Settings ---

# settings NAME=DEFAULT...: sets each variable to what the state directory was created with, else to its value
# in the environment, else to the default. So after the first start, the state directory alone names a server.
settings() {
  local pair name file
  for pair; do
    name=${pair%%=*} file=$STATE/settings/${pair%%=*}
    if [[ -f $file ]]; then
      [[ -z ${!name:-} || ${!name} == "$(<"$file")" ]] ||
        die "$STATE was created with $name='$(<"$file")'. Unset $name, or use another state directory."
      printf -v "$name" %s "$(<"$file")"
    else
      printf -v "$name" %s "${!name:-${pair#*=}}"
    fi
    SETTINGS+=("$name")
  done
}

save_settings() {
  local name
  [[ -d $STATE/settings || -z $(ls -A "$STATE" 2>/dev/null) ]] ||
    die "$STATE holds other files. Name a new or empty state directory."
  mkdir -p "$STATE/settings"
  for name in "${SETTINGS[@]}"; do echo "${!name}" >"$STATE/settings/$name"; done
}

# print_env NAME VALUE...: prints assignments for a shell's `eval`.
print_env() { printf 'export %s=%q\n' "$@"; }

# Turns lines of NAME=VALUE into Hadoop's XML.
to_xml() {
  echo '<configuration>'
  sed -n 's|^\([^=]*\)=\(.*\)|  <property><name>\1</name><value>\2</value></property>|p'
  echo '</configuration>'
}

# --- Processes ---

# Prints when a live process began. With its pid, that names it for good: pids are reused.
birth_of() {
  local stat fields
  { read -r stat <"/proc/$1/stat"; } 2>/dev/null || return
  read -ra fields <<<"${stat##*) }"
  # A dying process holds its ports and locks until the last of its threads has gone.
  [[ ${fields[0]} != Z || ${fields[17]} -gt 1 ]] && echo "${fields[19]}"
}

pid_of() {
  local pid birth
  { read -r pid birth <"$STATE/$1.pid"; } 2>/dev/null && [[ $(birth_of "$pid") == "$birth" ]] && echo "$pid"
}

is_up() { pid_of "$1" >/dev/null; }
is_down() { ! is_up "$1"; }
must_be_up() { is_up "$1" || die "$1 is not running; $STATE/$1.log ends:"$'\n'"$(tail -n 20 "$STATE/$1.log")"; }

# launch NAME COMMAND...: starts a server in the background, unless it is running.
launch() {
  local name=$1
  shift
  is_up "$name" && return
  setsid "$@" >>"$STATE/$name.log" 2>&1 </dev/null &
  echo "$! $(birth_of $!)" >"$STATE/$name.pid"
}

# signal SIGNAL NAME
signal() {
  must_be_up "$2"
  kill -s "$1" "$(pid_of "$2")"
  [[ $1 != KILL ]] || await 60 is_down "$2"
}

launched() { find "$STATE" -maxdepth 1 -name '*.pid' -printf '%f\n' 2>/dev/null | sed 's/\.pid$//' | sort; }

# stop [NAME...]: kills those servers, or all that were launched from this state directory.
stop() {
  local name names=("$@")
  (($#)) || mapfile -t names < <(launched)
  for name in "${names[@]}"; do is_down "$name" || signal KILL "$name"; done
}

status() {
  local name
  for name in $(launched); do echo "$name $(pid_of "$name" || echo down)"; done
}

wipe() {
  (($# == 0)) || usage
  [[ -d $STATE/settings ]] || return 0
  stop "$@"
  rm -rf "$STATE"
}
