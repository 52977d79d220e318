//! How much memory the process may use: the machine's, or less if a cgroup or a resource limit says so.

use std::path::Path;

pub(crate) fn usable_bytes() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let limits = imposed(&|file| std::fs::read_to_string(file).ok()).into_iter().chain([system.total_memory()]);
    limits.filter(|&bytes| bytes > 0).min().unwrap_or(u64::MAX)
}

/// Every limit that Linux shows. Other systems have none of these files.
fn imposed(read: &dyn Fn(&Path) -> Option<String>) -> Vec<u64> {
    let number_after = |file: &Path, label: &str| -> Option<u64> {
        read(file)?.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
    };
    let resources = ["Max address space", "Max data size"].map(|it| number_after("/proc/self/limits".as_ref(), it));
    let mut limits: Vec<_> = resources.into_iter().flatten().collect();
    for line in read("/proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let [_, controllers, group] = line.splitn(3, ':').collect::<Vec<_>>()[..] else { continue };
        let (mount, file, label) = match controllers {
            "" => ("/sys/fs/cgroup", "memory.max", ""),
            // This line of the first version covers the ancestors that a container can't see, too.
            "memory" => ("/sys/fs/cgroup/memory", "memory.stat", "hierarchical_memory_limit "),
            _ => continue,
        };
        // An ancestor's limit binds as well. In a container, the mount's root may be the process's own group.
        let groups = Path::new(group.trim_start_matches('/')).ancestors();
        limits.extend(groups.filter_map(|group| number_after(&Path::new(mount).join(group).join(file), label)));
    }
    limits
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_is_found_wherever_it_is_set() {
        const V1: &str = "cache 7\nhierarchical_memory_limit 500\n";
        let cases: [(&str, &[(&str, &str)], _); 7] = [
            (
                "0::/a/b",
                &[("/sys/fs/cgroup/a/b/memory.max", "500\n"), ("/sys/fs/cgroup/a/memory.max", "900\n")],
                Some(500),
            ),
            (
                "0::/a/b",
                &[("/sys/fs/cgroup/a/b/memory.max", "max\n"), ("/sys/fs/cgroup/a/memory.max", "500\n")],
                Some(500),
            ),
            ("0::/", &[("/sys/fs/cgroup/memory.max", "500\n")], Some(500)),
            ("0::/a", &[("/sys/fs/cgroup/other/memory.max", "500\n")], None),
            ("5:cpu:/x\n4:memory:/a:b\n0::/", &[("/sys/fs/cgroup/memory/a:b/memory.stat", V1)], Some(500)),
            ("4:memory:/docker/1f", &[("/sys/fs/cgroup/memory/memory.stat", V1)], Some(500)),
            (
                "",
                &[("/proc/self/limits", "Max data size  unlimited  unlimited\nMax address space  500  900")],
                Some(500),
            ),
        ];
        for (groups, files, expected) in cases {
            let files = [files, &[("/proc/self/cgroup", groups)]].concat();
            let read = |path: &Path| files.iter().find(|(name, _)| Path::new(name) == path).map(|it| it.1.to_string());
            assert_eq!(imposed(&read).into_iter().min(), expected, "{files:?}");
        }
    }
}
