"""Separate hosts on one Linux machine: namespaces on a bridge that has no route out.

Each has its own address, host name, processes, /tmp and home. None outlives the program.
"""

import os
import shlex
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil

ROOT = Path(__file__).parents[2]
NETWORK, BRIDGE = "10.77.0", "switch"
UNSHARE = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
OUTERMOST = UNSHARE + ["--map-root-user"] * bool(os.geteuid())
INSIDE = "SENTI_RAY_TEST_HOSTS"
# `ray start` asks cloud metadata addresses where it runs, unless this file tells it.
BOOT = """
mount -t tmpfs disk /mnt
for kept in {kept}; do mkdir -p "/mnt/$kept"; mount --bind "/tmp/$kept" "/mnt/$kept"; done
mount --move /mnt /tmp
mount -t tmpfs memory /dev/shm
mkdir /tmp/home
echo 'provider: {{type: local}}' > /tmp/home/ray_bootstrap_config.yaml
hostname {name}
printf '127.0.0.1 localhost\\n127.0.1.1 {name}\\n' > /tmp/hosts  # as Debian and Ubuntu have it
echo 'hosts: files' > /tmp/nsswitch.conf
: > /tmp/resolv.conf
for file in hosts nsswitch.conf resolv.conf; do mount --bind /tmp/$file /etc/$file; done
ip link set lo up
"""
ENVIRONMENT = {
    INSIDE: "1",
    "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    "HOME": "/tmp/home",
    "LANG": "C.UTF-8",
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "file:///dev/null",
    "AWS_EC2_METADATA_DISABLED": "true",
}


def get_unsupported_reason(*programs):
    """Return why hosts that run `programs` cannot be created here, or None if they can."""
    for program in ("unshare", "nsenter", "ip", *programs):
        if not shutil.which(program):
            return f"{program} is not on the PATH"
    probe = [*OUTERMOST, "ip", "link", "add", BRIDGE, "type", "bridge"]
    error = subprocess.run(probe, capture_output=True, text=True).stderr.strip()
    return f"namespaces are not allowed: {error}" if error else None


def _make_boot_script(name):
    """Python and the programs on the PATH stay in sight, even if they are under /tmp."""
    directories = {ROOT, sys.prefix, sys.base_prefix, *os.get_exec_path()}
    directories = sorted(Path(directory) for directory in directories if os.path.isdir(directory))
    kept = [
        str(directory.relative_to("/tmp"))
        for directory in directories
        if Path("/tmp") in directory.parents
    ]
    return BOOT.format(name=name, kept=shlex.join(kept))


def enter_namespaces():
    """Start this program again, as the first host: the user's own, which also holds the bridge."""
    if INSIDE not in os.environ:
        again = shlex.join([sys.executable, *sys.orig_argv[1:]])
        os.execvpe(
            "unshare",
            [*OUTERMOST, "bash", "-ec", f"{_make_boot_script('laptop')}{again}; exit"],
            ENVIRONMENT,
        )
    ip(f"link add {BRIDGE} up type bridge")
    ip(f"address add {NETWORK}.1/24 dev {BRIDGE}")


def ip(arguments):
    subprocess.run(["ip", *arguments.split()], check=True)


def wait_until(condition, description, seconds=300):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"Waited {seconds} s for {description}.")
        time.sleep(0.2)
    return result


class Host:
    """Its link to the bridge has its name."""

    def __init__(self, name, number):
        self.name, self.address = name, f"{NETWORK}.{number}"
        self._hardware_address = f"02:00:00:00:00:{number:02x}"
        self._power_on()

    def _power_on(self):
        script = f"{_make_boot_script(self.name)}echo up; sleep infinity; exit"
        self._power = psutil.Popen([*UNSHARE, "bash", "-ec", script], stdout=subprocess.PIPE)
        assert self._power.stdout.readline() == b"up\n"
        [self._init] = self._power.children()
        peer = f"eth0 address {self._hardware_address} netns {self._init.pid}"
        ip(f"link add {self.name} up master {BRIDGE} type veth peer name {peer}")
        wiring = f"ip address add {self.address}/24 dev eth0; ip link set eth0 up"
        assert self.start("sh", "-ec", wiring).wait() == 0

    def restart(self):
        """Kill the host without closing its connections, and boot it with an empty disk."""
        ip(f"link delete {self.name}")
        self._power.kill()
        self._power.wait()
        self._power_on()

    @property
    def disk(self):
        """Its /tmp, from outside."""
        return Path(f"/proc/{self._init.pid}/root/tmp")

    @property
    def console(self):
        """What its programs have printed."""
        return self.disk / "console"

    def start(self, *command, **variables):
        """In the background."""
        enter = ["nsenter", f"--target={self._init.pid}", "--net", "--uts", "--pid", "--mount"]
        with self.console.open("a") as console:
            return subprocess.Popen(
                [*enter, *map(str, command)],
                env=os.environ | variables,
                stdout=console,
                stderr=console,
            )

    @contextmanager
    def cut_off(self):
        """Drop its packets, while its link stays up and its processes keep running."""
        ip(f"link set {self.name} nomaster")
        yield
        ip(f"link set {self.name} master {BRIDGE}")

    @contextmanager
    def delayed(self, milliseconds):
        """Each way. Through VDE's wire between two taps, since not every kernel has netem."""
        ip("link add detour up type bridge")
        for tap, bridge in ("near", "detour"), ("far", BRIDGE):
            ip(f"tuntap add {tap} mode tap")
            ip(f"link set {tap} up master {bridge}")
        quiet = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL}
        hub = subprocess.Popen(["vde_switch", "--hub", "--tap=near", "--sock=/tmp/hub"], **quiet)
        wait_until(Path("/tmp/hub/ctl").exists, "the hub")
        wire = ["wirefilter", "-v", "/tmp/hub:tap://far", "-d", str(milliseconds)]
        wire = subprocess.Popen(wire, **quiet)
        ip(f"link set {self.name} master detour")
        yield
        ip(f"link set {self.name} master {BRIDGE}")
        for process in wire, hub:
            process.terminate()
            process.wait()
        for link in "near", "far", "detour":
            ip(f"link delete {link}")
