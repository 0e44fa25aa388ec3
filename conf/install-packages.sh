#!/bin/bash
# Installs the missing packages that debian-packages.txt lists for the purposes given as arguments.
# It neither starts nor enables any service that those packages bring.
set -euo pipefail

missing=()
while read -r package; do
  # Debian's versions of Boost conflict with each other, so keep whichever is installed.
  if [[ $package == libboost-dev && -e /usr/include/boost/version.hpp ]]; then continue; fi
  [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
    missing+=("$package")
done < <(awk -v wanted=" $* " '
  /^\[/ { gsub(/[][]/, ""); taken = 0; for (i = 1; i <= NF; i++) taken += index(wanted, " " $i " "); next }
  taken && /^[a-z]/' "$(dirname "$0")/debian-packages.txt")
((${#missing[@]})) || exit 0

if ! command -v apt-get >/dev/null; then
  echo "This is not Debian; make sure that you have its equivalents of: ${missing[*]}" >&2
  exit 0
fi
if ((EUID != 0)); then
  echo "Installing with sudo: ${missing[*]}" >&2
  exec sudo "$(realpath "$0")" "$@"
fi

new_services=()
for service in mariadb munge prometheus slurmctld slurmd slurmdbd; do
  [[ -e /lib/systemd/system/$service.service ]] || new_services+=("$service")
done

# Debian starts a service as it installs it, unless policy-rc.d exits with 101.
policy=/usr/sbin/policy-rc.d
restore() {
  rm -f "$policy"
  if [[ -e $policy.before-cistern || -L $policy.before-cistern ]]; then
    mv "$policy.before-cistern" "$policy"
  fi
  for service in "${new_services[@]}"; do
    if [[ -e /etc/init.d/$service ]]; then update-rc.d "$service" disable &>/dev/null || true; fi
    rm -f "/etc/systemd/system/multi-user.target.wants/$service.service"
  done
}
if [[ -e $policy || -L $policy ]]; then mv --no-clobber "$policy" "$policy.before-cistern"; fi
trap restore EXIT
printf '#!/bin/sh\nexit 101\n' >"$policy"
chmod 755 "$policy"

apt-get update -qq
DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "${missing[@]}"
