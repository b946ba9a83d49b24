//! Every bound on what a client can make the server hold or wait for.

use std::time::Duration;

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// The API server takes 3 MiB, escaping makes it six times that, and an UPDATE has two objects.
/// Under `failurePolicy: Ignore`, a lower limit would be a way round the webhook.
pub const BODY_BYTES: usize = 40 * MIB;
/// Most reviews fit in this, and so never wait for room or for a thread.
pub const SMALL_BODY_BYTES: usize = 32 * KIB;
/// Bodies up to this size have room and a thread of their own, so that huge ones do not delay them.
pub const MEDIUM_BODY_BYTES: usize = 256 * KIB;
/// For all medium bodies together. The large ones share `BODY_BYTES`.
pub const MEDIUM_ROOM_BYTES: usize = 16 * MIB;
/// For bodies of any size, which take it as their bytes arrive.
pub const SPARE_ROOM_BYTES: usize = 16 * MIB;
/// While a body waits for room, a client that holds some has to send this much a second. One TLS
/// record then earns more time than a look at the client can cost, however busy the server is.
pub const SLOWEST_UPLOAD: usize = 512 * KIB;
/// How far it may fall behind that.
pub const UPLOAD_SLACK: Duration = Duration::from_millis(500);
/// How many namespaces can have a slow review running at once.
pub const NAMESPACE_THREADS: usize = 4;
/// What a connection reads from its socket at once.
pub const READ_BYTES: usize = 16 * KIB;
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
