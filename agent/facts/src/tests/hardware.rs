use serde_json::json;

use super::{Machine, assert_warns};

#[test]
fn partitions_come_from_udev_and_mounts() {
    let machine = Machine::from_fixture("machines/server");
    machine
        .file("/run/udev/data/b8:0", "S:disk/by-id/x\nE:ID_SERIAL=36d0\nE:ID_SERIAL_SHORT=6d0\nE:ID_WWN=0x6d0\n")
        .file("/run/udev/data/b8:1", "E:ID_FS_TYPE=vfat\nE:ID_FS_LABEL_ENC=EFI\\x20boot\nE:ID_PART_ENTRY_UUID=ab-01\n")
        .file("/proc/cmdline", "quiet root=PARTUUID=ab-02 ro\n")
        .file(
            "/proc/self/mounts",
            "/dev/root / ext4 rw 0 0\n/dev/sda1 /a\\040b vfat ro 0 0\n/dev/sda1 /c vfat ro 0 0\n",
        )
        .program("/sbin/blkid", r"printf 'DEVNAME=/dev/sda2\nLABEL=my\\ root\nTYPE=ext4\nPARTUUID=ab-02\n\n'");
    let first = json!({
        "filesystem": "vfat", "label": "EFI boot", "mount": "/a b", "partuuid": "ab-01",
        "size": "512.00 MiB", "size_bytes": 536_870_912,
    });
    assert_eq!(machine.ask("partitions./dev/sda1"), first);
    assert_eq!(machine.ask("partitions./dev/sda2.label partitions./dev/sda2.mount"), json!(["my root", "/"]));
    assert_eq!(machine.ask("disks.sda.serial disks.sda.wwn blockdevices"), json!(["6d0", "0x6d0", "nvme0n1,sda"]));
}

#[test]
fn mountpoints_leave_out_automounts_and_the_kernels_own() {
    let machine = Machine::new();
    let mounts =
        "proc /proc proc rw 0 0\ntmpfs /sys/fs/cgroup tmpfs ro 0 0\nauto /net autofs rw 0 0\nx /system xfs rw 0 0\n";
    machine.file("/proc/self/mounts", mounts);
    let mountpoints = machine.ask("mountpoints");
    assert_eq!(mountpoints.as_object().unwrap().keys().collect::<Vec<_>>(), ["/sys/fs/cgroup", "/system"]);
}

#[test]
fn processors_on_two_sockets_with_threads() {
    let machine = Machine::new();
    let cpu =
        |n: u32| format!("processor\t: {n}\nmodel name\t: Xeon\ncpu MHz\t\t: 2399.998\nphysical id\t: {}\n\n", n % 2);
    machine.file("/proc/cpuinfo", (0..8).map(cpu).collect::<String>());
    for (cpu, threads) in [(0, "0,4"), (2, "2,6")] {
        machine.file(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"), threads);
        machine.file(&format!("/sys/devices/system/cpu/cpu{cpu}/topology/core_siblings_list"), "0,2,4,6");
    }
    machine.program("/usr/bin/uname", "echo x86_64");
    let expected = json!({
        "cores": 2, "count": 8, "isa": "x86_64", "models": vec!["Xeon"; 8], "physicalcount": 2,
        "speed": "2.40 GHz", "threads": 2,
    });
    assert_eq!(machine.ask("processors processor7 processorcount"), json!([expected, "Xeon", 8]));
}

#[test]
fn arm_processors_have_no_models_and_count_packages_in_sys() {
    let machine = Machine::new();
    machine.file("/proc/cpuinfo", "processor\t: 0\nBogoMIPS\t: 243.75\n\nprocessor\t: 1\nBogoMIPS\t: 243.75\n");
    machine.file("/sys/devices/system/cpu/cpu0/topology/physical_package_id", "36\n");
    machine.file("/sys/devices/system/cpu/cpu1/topology/physical_package_id", "36\n");
    assert_eq!(machine.ask("processors"), json!({"count": 2, "isa": "unknown", "models": [], "physicalcount": 1}));
}

#[test]
fn swap_and_memory_on_a_kernel_without_an_estimate() {
    let machine = Machine::new();
    let meminfo = "MemTotal: 4096 kB\nMemFree: 512 kB\nBuffers: 256 kB\nCached: 256 kB\nSwapCached: 9 kB\n";
    machine.file("/proc/meminfo", format!("{meminfo}SwapTotal: 2048 kB\nSwapFree: 1536 kB\n"));
    let answers = machine.ask("memory.system.capacity memoryfree memory.swap.used swapfree_mb");
    assert_eq!(answers, json!(["75.00%", "1.00 MiB", "512.00 KiB", 1.5]));
    machine.file("/proc/meminfo", "nonsense");
    assert_warns(&machine.gather("memory"), "memory: /proc/meminfo has no");
}

#[test]
fn uptime_in_docker_is_the_containers() {
    let machine = Machine::new();
    machine.file("/proc/uptime", "180000.75 12.00\n").file("/proc/sys/crypto/fips_enabled", "1\n");
    assert_eq!(machine.ask("uptime uptime_hours fips_enabled"), json!(["2 days", 50, true]));
    machine.file("/proc/1/cgroup", "3:cpu:/docker/4f2a\n");
    machine.file("/proc/1/stat", format!("1 (my) init) S {}17610000 0\n", "0 ".repeat(18)));
    assert_eq!(machine.ask("uptime uptime_seconds"), json!(["1:05 hours", 3900]));
}

#[test]
fn a_damaged_ssh_key_costs_only_itself() {
    let machine = Machine::from_fixture("machines/server");
    machine.file("/etc/ssh/ssh_host_rsa_key.pub", "ssh-rsa !!!\n").file("/etc/ssh/ssh_host_dsa_key.pub", "");
    let facts = machine.gather("ssh");
    assert_warns(&facts, "ssh_host_rsa_key.pub: the key is not valid base64");
    let fingerprint = "SSHFP 4 1 568be87a0fbb623a91793addce529ff4c254abd3";
    assert_eq!(facts.values["ssh"]["ed25519"]["fingerprints"]["sha1"], fingerprint);
}

#[test]
fn memory_sizes_too_large_to_add_up_are_capped() {
    let machine = Machine::new();
    let sizes = "MemTotal: 2\nMemFree: 1\nBuffers: 4444444444444444441\nCached: 2\nSwapTotal: 0\nSwapFree: 0\n";
    assert_eq!(machine.file("/proc/meminfo", sizes).ask("memory.system.available_bytes"), u64::MAX);
}
