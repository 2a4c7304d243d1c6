#!/usr/bin/env bash
# Takes one device through `anylane check` and `anylane bench`, and prints a report to attach to a bug. It needs only
# the program and bash. A case that hangs or ends the process is named, and the next one starts in a new process.
#
# Usage: report.sh ANYLANE [BACKEND] > report.txt
# TOTAL_SECONDS (470) bounds the whole, of which the checks get at most half; CASE_SECONDS (45) bounds one case.
set -uo pipefail
program=${1:?usage: report.sh ANYLANE [BACKEND]}
anylane=("$program" ${2:+--backend "$2"})
total=${TOTAL_SECONDS:-470} each=${CASE_SECONDS:-45} troubles=0
scratch=$(mktemp -d) || exit
running=
trap '[ -z "$running" ] || kill -9 "$running"; rm -rf "$scratch"' EXIT

# Each process has its own pipe, since the last one may not have ended: its end would be read as this one's.
start() {
  mkfifo "$scratch/lines" || exit
  "$@" > "$scratch/lines" 2>&1 &
  running=$!
  exec 3< "$scratch/lines"
  rm "$scratch/lines"
}

# Reads one line of the process into `line`. Its status is over 128 if none came in time.
next_line() {
  local left=$(($1 - SECONDS))
  ((left > 0)) || return 142
  IFS= read -r -t $((left < each ? left : each)) -u 3 line
}

# It does not wait, since a process that hangs in a driver may never end.
stop() {
  exec 3<&-
  disown "$running" 2> /dev/null
  kill -9 "$running" 2> /dev/null
  running=
}

trouble() {
  echo "$1"
  troubles=$((troubles + 1))
}

# Runs each case of a command, until so many seconds have passed since the start.
run_cases() {
  local command=$1 deadline=$2 cases only name status
  cases=($("$program" "$command" --list)) || trouble "FAIL  $command: its cases could not be listed"
  while ((${#cases[@]} > 0 && SECONDS < deadline)); do
    only=()
    for name in "${cases[@]}"; do only+=(--only "$name"); done
    start "${anylane[@]}" "$command" "${only[@]}"
    while ((${#cases[@]} > 0)); do
      next_line "$deadline" || { status=$? && break; }
      if [[ $line == *FAIL* ]]; then trouble "$line"; else echo "$line"; fi
      [[ " $line " == *" ${cases[0]}"[\ :]* ]] || continue
      cases=("${cases[@]:1}")
      # A device that has failed may fail all that follows in the same process.
      [[ $line != *FAIL* ]] || { status=0 && break; }
    done
    stop
    ((${#cases[@]} > 0 && status > 0 && SECONDS < deadline)) || continue
    name=${cases[0]} cases=("${cases[@]:1}")
    if ((status > 128)); then trouble "HANG  $name: no answer in $each s"; else trouble "CRASH $name: the process ended"; fi
    # A larger size of a benchmark would run that one first.
    while [[ $command == bench && ${#cases[@]} -gt 0 && ${cases[0]} =~ ^"${name%/*}"/[0-9]+$ && $name =~ /[0-9]+$ ]]; do
      echo "${cases[0]}   skipped: a smaller size did not end"
      cases=("${cases[@]:1}")
    done
  done
  ((${#cases[@]} == 0)) || trouble "OUT OF TIME, before: ${cases[*]}"
}

echo "== $("$program" --version) on $(uname -sm), $(date -u '+%F %R') UTC"
start "$program" devices
while next_line "$total"; do echo "$line"; done
stop
echo "== check"
run_cases check $((total / 2))
echo "== bench"
run_cases bench "$total"
echo "== $troubles troubles in $SECONDS s"
((troubles == 0))
