//! Looking up users and hosts from a statically linked ldtrace.

use std::ffi::{c_char, c_int};

unsafe extern "C" {
    fn __nss_configure_lookup(database: *const c_char, services: *const c_char) -> c_int;
}

/// A static glibc would load the modules that `nsswitch.conf` names, such as `sss` or `ldap`. They need the
/// machine's own glibc, which crashes inside one of another release.
pub fn use_only_built_in_services() {
    for (database, services) in [(c"passwd", c"files"), (c"hosts", c"files dns")] {
        // SAFETY: both strings end in a zero, and last for ever.
        unsafe { __nss_configure_lookup(database.as_ptr(), services.as_ptr()) };
    }
}
