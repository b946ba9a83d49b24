//! Every bound on what a client can make the server hold or wait for.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The API server takes 3 MiB, escaping makes it six times that, and an UPDATE has two objects.
/// Under `failurePolicy: Ignore`, a lower limit would be a way round the webhook.
pub const BODY_BYTES: usize = 40 * MIB;
/// Of all bodies together, beyond the free start of each.
pub const BYTES_IN_FLIGHT: usize = 96 * MIB;
/// A body longer than this has to leave `RESERVED_BYTES` of those to ordinary reviews.
pub const LARGE_BODY_BYTES: usize = MIB;
pub const RESERVED_BYTES: usize = 16 * MIB;
/// Most reviews fit in this, and so are never refused for want of room.
pub const FREE_BODY_BYTES: usize = 32 * KIB;
/// Values that a body may hold in the fields that are kept. Each costs up to 200 bytes decoded.
pub const KEPT_VALUES: usize = 100_000;
pub const HEADER_BYTES: usize = 32 * KIB;

pub const WEBHOOK_CONNECTIONS: usize = 512;
pub const ADMIN_CONNECTIONS: usize = 64;

pub const HANDSHAKE_TIME: Duration = Duration::from_secs(5);
/// hyper counts idle time too. The API server drops idle connections after 90 s, and has to be the
/// one that does: a request that crosses our close would fail.
pub const HEADER_TIME: Duration = Duration::from_secs(100);
pub const BODY_TIME: Duration = Duration::from_secs(10);
/// How long a refused client may go on sending, so that it gets to read the refusal.
pub const LINGER_TIME: Duration = Duration::from_secs(2);
/// How long requests in flight get to finish at shutdown.
pub const FINISH_TIME: Duration = Duration::from_secs(10);
