#!/usr/bin/env bash
# Runs examples/sweep.sbatch on a one-node Slurm of its own, and compares the rows with those of a
# plain sweep. Needs root and a built command; everything lives in a temporary folder.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
"$root/scripts/install-packages.sh" slurm
export PATH="$root/${BUILD:-build}:$PATH"
folder=$(mktemp -d)
chmod 755 "$folder"
cd "$folder"
trap 'kill $(jobs -p); wait; rm -rf "$folder"' EXIT

host=$(hostname -s)
export SLURM_CONF=$folder/slurm.conf
mkdir state spool
cat >slurm.conf <<EOF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmctldPort=16817
SlurmdPort=16818
AuthInfo=socket=$folder/munge.socket
StateSaveLocation=$folder/state
SlurmdSpoolDir=$folder/spool
SlurmctldPidFile=$folder/slurmctld.pid
SlurmdPidFile=$folder/slurmd.pid
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
NodeName=$host NodeAddr=127.0.0.1 CPUs=2
PartitionName=all Nodes=ALL Default=YES
EOF
mungekey --keyfile munge.key
munged --foreground --force --key-file munge.key --socket "$folder/munge.socket" \
    --pid-file munged.pid --seed-file munge.seed 2>munged.log &
timeout 30 sh -c 'until [ -S munge.socket ]; do sleep 0.2; done'
slurmctld -D >slurmctld.log 2>&1 &
slurmd -D >slurmd.log 2>&1 &
timeout 60 sh -c 'until sinfo -h -o %t 2>/dev/null | grep -qx idle; do sleep 1; done' ||
    { tail ./*.log && exit 1; }

deepprior phantom --size 64 -o phantom.npy
sweep=(phantom.npy --sigma 0.05 --inits 1111,4x31 --steps 20)
timeout 300 sbatch --wait --array=0-2 "$root/examples/sweep.sbatch" "${sweep[@]}" -o cluster
deepprior sweep "${sweep[@]}" -o plain --threads 1
diff <(cut -d, -f1-6 cluster/results.csv) <(cut -d, -f1-6 plain/results.csv)
echo "The job array gave the same $(($(wc -l <plain/results.csv) - 1)) rows."
