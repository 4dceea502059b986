//! The few GSSAPI calls (RFC 2744) that a Kerberos client needs, from MIT's library.
//!
//! It is loaded on first use, so that a host without Kerberos needs no library. The HDFS client
//! does the same but keeps its bindings private.

use std::ffi::{CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::{null, null_mut};
use std::sync::LazyLock;

use libloading::Library;

use crate::model::{Access, Context, Error, Result, printable};

const LIBRARY: &str = "libgssapi_krb5.so.2";
/// The object identifiers 1.2.840.113554.1.2.2 and its child 1.
const KERBEROS_MECHANISM: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02";
const PRINCIPAL_NAME: &[u8] = b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01";
/// Mutual authentication, replay and sequence detection, confidentiality and integrity.
const CONTEXT_FLAGS: u32 = 2 | 4 | 8 | 16 | 32;
const INITIATE: c_int = 1;
const MAJOR_CODE: c_int = 1;
const MINOR_CODE: c_int = 2;
const CONTINUE_NEEDED: u32 = 1;

type Raw = *mut c_void;

#[repr(C)]
struct Buffer {
    length: usize,
    bytes: *const u8,
}

#[repr(C)]
struct Oid {
    length: u32,
    bytes: *const u8,
}

#[repr(C)]
struct StoreEntries {
    count: u32,
    pairs: *const [*const c_char; 2],
}

/// Declares the table of functions. Each also takes a minor status first and returns a major one.
macro_rules! functions {
    ($($name:ident($($argument:ty),*);)*) => {
        struct Functions {
            $($name: unsafe extern "C" fn(*mut u32, $($argument),*) -> u32,)*
            _library: Library,
        }

        fn load() -> Result<Functions, libloading::Error> {
            // SAFETY: the signatures are those of gssapi.h, and the library outlives the pointers.
            unsafe {
                let library = Library::new(LIBRARY)?;
                Ok(Functions { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

functions! {
    gss_import_name(*const Buffer, *const Oid, *mut Raw);
    gss_acquire_cred_from(Raw, u32, Raw, c_int, *const StoreEntries, *mut Raw, Raw, Raw);
    gss_init_sec_context(
        Raw, *mut Raw, Raw, *const Oid, u32, u32, Raw, *const Buffer, Raw, *mut Buffer, Raw, Raw
    );
    gss_wrap(Raw, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Raw, *const Buffer, *mut Buffer, *mut c_int, Raw);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_release_buffer(*mut Buffer);
    gss_release_name(*mut Raw);
    gss_release_cred(*mut Raw);
    gss_delete_sec_context(*mut Raw, *mut Buffer);
}

static FUNCTIONS: LazyLock<Result<Functions>> = LazyLock::new(|| {
    load().map_err(|error| {
        Error::config(format!("load {LIBRARY}: {error}"))
            .hint("install libgssapi-krb5-2 (Debian) or krb5-libs (Red Hat)")
    })
});

impl Buffer {
    fn of(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), bytes: bytes.as_ptr() }
    }
}

impl Oid {
    fn of(bytes: &'static [u8]) -> Self {
        Self { length: bytes.len() as u32, bytes: bytes.as_ptr() }
    }
}

impl Functions {
    /// Makes one call, which is given the minor status and an output buffer to fill.
    fn output_of(&self, call: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> (u32, u32, Vec<u8>) {
        let (mut minor, mut output) = (0, Buffer { length: 0, bytes: null() });
        let major = call(&mut minor, &mut output);
        let mut bytes = Vec::new();
        if !output.bytes.is_null() {
            // SAFETY: the library allocated `length` bytes there, and they are released once.
            unsafe {
                bytes.extend_from_slice(std::slice::from_raw_parts(output.bytes, output.length));
                (self.gss_release_buffer)(&mut 0, &mut output);
            }
        }
        (major, minor, bytes)
    }

    /// As `output_of`, with whether the call is complete. A replayed token is an error too.
    fn checked(&self, call: impl FnOnce(*mut u32, *mut Buffer) -> u32) -> Result<(Vec<u8>, bool)> {
        let (major, minor, output) = self.output_of(call);
        if major <= CONTINUE_NEEDED {
            return Ok((output, major != CONTINUE_NEEDED));
        }
        let (code, kind) = if minor == 0 { (major, MAJOR_CODE) } else { (minor, MINOR_CODE) };
        // SAFETY: every pointer is valid for the call, and null asks for the default mechanism.
        let (_, _, text) = self.output_of(|minor, text| unsafe {
            (self.gss_display_status)(minor, code, kind, null(), &mut 0, text)
        });
        // A KDC comes back, and a cron job renews a ticket cache.
        Err(Error::retry(printable(String::from_utf8_lossy(&text).trim_end_matches('\0'))))
    }

    fn import(&self, principal: &str, name: &mut Raw) -> Result<()> {
        let (text, kind) = (Buffer::of(principal.as_bytes()), Oid::of(PRINCIPAL_NAME));
        // SAFETY: every pointer is valid for the call.
        self.checked(|minor, _| unsafe { (self.gss_import_name)(minor, &text, &kind, name) })
            .map(drop)
            .context(|| format!("principal {}", printable(principal)))
    }
}

/// Where tickets come from: a keytab, or else a ticket cache.
pub struct Login {
    principal: Option<String>,
    store: Vec<[CString; 2]>,
}

impl Login {
    pub fn new(access: &Access) -> Result<Self> {
        let keytab = access.keytab.as_ref().map(|path| path.as_os_str().as_bytes());
        // Tickets stay in this cache between connections, and the library renews them there.
        let private = keytab.map(|_| format!("MEMORY:logferry-{}", uuid::Uuid::new_v4()));
        let cache = private.as_ref().or(access.ticket_cache.as_ref()).map(String::as_bytes);
        let mut store = Vec::new();
        for (key, value) in [(c"ccache", cache), (c"client_keytab", keytab)] {
            let value = value.map(CString::new).transpose();
            let value = value.map_err(|_| Error::config("a Kerberos setting holds a NUL"))?;
            store.extend(value.map(|value| [key.into(), value]));
        }
        Ok(Self { principal: access.principal.clone(), store })
    }
}

/// Owns its four handles, each of which is null or live.
pub struct SecurityContext {
    functions: &'static Functions,
    client: Raw,
    service: Raw,
    credential: Raw,
    context: Raw,
    is_established: bool,
}

impl SecurityContext {
    pub fn new(login: &Login, service: &str) -> Result<Self> {
        let functions = FUNCTIONS.as_ref().map_err(Error::clone)?;
        let none = null_mut();
        let mut this = Self {
            functions,
            client: none,
            service: none,
            credential: none,
            context: none,
            is_established: false,
        };
        functions.import(service, &mut this.service)?;
        if let Some(principal) = &login.principal {
            functions.import(principal, &mut this.client)?;
        }
        let pairs: Vec<_> = login.store.iter().map(|[k, v]| [k.as_ptr(), v.as_ptr()]).collect();
        let entries = StoreEntries { count: pairs.len() as u32, pairs: pairs.as_ptr() };
        let store = if pairs.is_empty() { null() } else { &raw const entries };
        let (acquire, credential) = (functions.gss_acquire_cred_from, &raw mut this.credential);
        // SAFETY: `entries` and its strings outlive the call; null selects each default.
        let acquired = functions.checked(|minor, _| unsafe {
            acquire(minor, this.client, 0, none, INITIATE, store, credential, none, none)
        });
        acquired.map_err(|error| error.hint("check `keytab` and `principal`, or run kinit"))?;
        Ok(this)
    }

    pub fn is_established(&self) -> bool {
        self.is_established
    }

    /// Takes the server's last token, empty at first, and gives our next.
    pub fn step(&mut self, token: &[u8]) -> Result<Vec<u8>> {
        let (token, mechanism, none) = (Buffer::of(token), Oid::of(KERBEROS_MECHANISM), null_mut());
        // SAFETY: the handles are ours, the inputs outlive the call, and null declines an output.
        let (output, is_complete) = self.functions.checked(|minor, output| unsafe {
            (self.functions.gss_init_sec_context)(
                minor,
                self.credential,
                &mut self.context,
                self.service,
                &mechanism,
                CONTEXT_FLAGS,
                0,
                none,
                &token,
                none,
                output,
                none,
                none,
            )
        })?;
        self.is_established = is_complete;
        Ok(output)
    }

    pub fn wrap(&mut self, message: &[u8], encrypt: bool) -> Result<Vec<u8>> {
        let (message, wrap, mut encrypted) = (Buffer::of(message), self.functions.gss_wrap, 0);
        // SAFETY: the context is ours and the message outlives the call.
        let (wrapped, _) = self.functions.checked(|minor, output| unsafe {
            wrap(minor, self.context, encrypt.into(), 0, &message, &mut encrypted, output)
        })?;
        require_encryption(encrypt, encrypted).map(|()| wrapped)
    }

    pub fn unwrap(&mut self, token: &[u8], must_be_encrypted: bool) -> Result<Vec<u8>> {
        let (token, unwrap, mut encrypted) = (Buffer::of(token), self.functions.gss_unwrap, 0);
        // SAFETY: the context is ours and the token outlives the call.
        let (message, _) = self.functions.checked(|minor, output| unsafe {
            unwrap(minor, self.context, &token, output, &mut encrypted, null_mut())
        })?;
        require_encryption(must_be_encrypted, encrypted).map(|()| message)
    }
}

fn require_encryption(required: bool, encrypted: c_int) -> Result<()> {
    if required && encrypted == 0 {
        return Err(Error::suspect("privacy was agreed, but a message is not encrypted"));
    }
    Ok(())
}

impl Drop for SecurityContext {
    fn drop(&mut self) {
        // SAFETY: each handle is released once, and these calls accept a null one.
        unsafe {
            (self.functions.gss_delete_sec_context)(&mut 0, &mut self.context, null_mut());
            (self.functions.gss_release_cred)(&mut 0, &mut self.credential);
            (self.functions.gss_release_name)(&mut 0, &mut self.service);
            (self.functions.gss_release_name)(&mut 0, &mut self.client);
        }
    }
}
