//! The Redis users that the manual describes.

/// The `ACL SETUSER` lines of the manual, so that it cannot drift from what is needed.
pub fn documented_acl() -> Vec<String> {
    let manual = include_str!("../../../docs/redis.md").lines();
    manual
        .filter(|line| line.starts_with("ACL SETUSER"))
        .map(|line| line.replace(">PASSWORD", ">hunter2"))
        .collect()
}

pub fn as_user(user: &str, url: &str) -> String {
    url.replace("://", &format!("://{user}:hunter2@"))
}
