//! Which files are read at all.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::os::unix::net::UnixListener;
use std::sync::Arc;

use logferry::tail::{TailOptions, Tailer, heads};
use rustix::fs::{CWD, Mode};

use super::rig::{Lines, Rig, gzip, lines, sorted};

const TREE: [&str; 7] =
    ["a.log", "b.txt", ".hidden.log", "x[1].log", "web/a.log", "web/deep/é.log", "db/a.log"];

fn matched(files: &[&str], exclude: &[&str]) -> String {
    let mut rig = Rig::new(&[]);
    TREE.iter().for_each(|name| rig.append(name, format!("{name}\n")));
    symlink("..", rig.path("web/loop")).unwrap();
    rig.options.exclude = exclude.iter().map(ToString::to_string).collect();
    rig.restart_with(files);
    sorted(&rig.read()).join(" ")
}

#[test]
fn patterns_match_as_in_a_shell() {
    assert_eq!(matched(&["*.log", "a.*"], &[]), "a.log x[1].log");
    assert_eq!(matched(&["**/?.log"], &[]), "a.log db/a.log web/a.log web/deep/é.log");
    assert_eq!(matched(&["{web,db}/[a-c].log", "[!a].*"], &[]), "b.txt db/a.log web/a.log");
    assert_eq!(matched(&[".*", "db/../b.txt", "db/**"], &[]), ".hidden.log b.txt db/a.log");
    assert_eq!(matched(&["x[1].log"], &[]), "x[1].log");
}

#[test]
fn exclude_takes_names_paths_and_directories() {
    assert_eq!(matched(&["**"], &["*.log"]), "b.txt");
    assert_eq!(matched(&["**/a.log"], &["web"]), "a.log db/a.log");
    assert_eq!(matched(&["*/a.log"], &["**/db/*"]), "web/a.log");
}

#[test]
fn captures_become_fields() {
    let mut rig = Rig::new(&["{team}/**/{app}-*.log"]);
    assert_eq!(rig.options.capture_names().unwrap(), ["team", "app"]);
    rig.append("shop/eu/1/cart-7.log", "x\n");
    rig.read();
    let origin = &rig.blocks().next().unwrap().origin;
    assert_eq!(origin.captures, [("team".into(), "shop".into()), ("app".into(), "cart".into())]);
}

#[test]
fn a_malformed_pattern_is_refused_with_its_key() {
    for pattern in ["/x/[a", "/x/{a", "/x/{}", "/x/{a b}", "/{a}/{a}", "/x/{a}{a}", "/x/[z-a]"] {
        let options = TailOptions { files: vec![pattern.into()], ..TailOptions::default() };
        let error = options.capture_names().unwrap_err();
        assert!(error.message.contains(pattern) && error.key == Some("files"), "{error}");
    }
}

#[test]
fn a_name_that_is_not_utf8_is_followed_across_a_restart() {
    let mut rig = Rig::new(&["*.log", "missing"]);
    fs::write(rig.path("").join(OsStr::from_bytes(b"caf\xe9.log")), "x\n").unwrap();
    assert_eq!(rig.read(), "x\n");
    rig.restart();
    assert_eq!(rig.read(), "");
    assert_eq!(rig.tailer.unmatched(), rig.options.files[1..]);
}

#[test]
fn what_is_no_text_file_gets_a_problem_and_the_others_go_on() {
    let mut rig = Rig::new(&["*"]);
    rustix::fs::mkfifoat(CWD, rig.path("fifo"), Mode::RWXU).unwrap();
    let _socket = UnixListener::bind(rig.path("socket")).unwrap();
    fs::create_dir(rig.path("directory")).unwrap();
    rig.append("binary", (0..9000_u32).map(|n| (n * n / 7) as u8).collect::<Vec<_>>());
    rig.append("zstd", b"\x28\xb5\x2f\xfd....\n");
    rig.append("text", "fine\n");
    assert_eq!(rig.settle(), "fine\n");
    let problems = rig.problems();
    assert_eq!(problems.len(), 5);
    for problem in problems {
        let (name, cause) = problem.split_once(": ").unwrap();
        assert!(cause.to_lowercase().contains(name), "{problem}");
    }
    assert!(rig.tailer.read_through().is_some() && rig.tailer.unread_bytes() == 0);
}

#[test]
fn an_unreadable_file_holds_back_the_watermark_until_it_is_read() {
    let mut rig = Rig::new(&["*.log"]);
    rig.append("open.log", "open\n");
    rig.append("secret.log", "secret\n");
    fs::set_permissions(rig.path(""), fs::Permissions::from_mode(0o755)).unwrap();
    fs::set_permissions(rig.path("secret.log"), fs::Permissions::from_mode(0o000)).unwrap();
    std::thread::scope(|scope| {
        scope.spawn(|| {
            // SAFETY: a plain system call. It makes root obey permissions, in this thread only.
            unsafe { libc::setfsuid(65534) };
            assert_eq!(rig.read(), "open\n");
        });
    });
    assert!(rig.problems()[0].starts_with("secret.log: permission denied"));
    assert_eq!(rig.tailer.read_through(), None);
    fs::set_permissions(rig.path("secret.log"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_eq!(rig.read(), "secret\n");
    assert!(rig.problems().is_empty() && rig.tailer.read_through().is_some());
}

#[test]
fn a_file_that_the_parser_refuses_stays_unread() {
    let mut rig = Rig::new(&["a.log"]);
    rig.append("a.log", "? what\n");
    assert_eq!(rig.settle(), "");
    assert_eq!(rig.problems(), ["a.log: no timestamp"]);
    assert_eq!((rig.tailer.unread_bytes(), rig.tailer.read_through()), (7, None));
    assert!(!rig.tailer.holds_records());
}

#[test]
fn our_own_output_and_state_are_never_shipped() {
    let mut rig = Rig::new(&["**"]);
    rig.options.own_directories = vec![rig.path("link")];
    rig.options.destinations = vec![rig.path("")];
    rig.restart();
    for name in
        ["state/data", "dt=1/part-web.log.gz", "dt=1/_SUCCESS", "_logferry/hosts/web", "a.log"]
    {
        rig.append(name, format!("{name}\n"));
    }
    symlink("state", rig.path("link")).unwrap();
    assert_eq!(rig.settle(), "a.log\n");
}

#[test]
fn start_at_the_end_applies_to_the_very_first_start_only() {
    let mut rig = Rig::new(&["*"]);
    rig.options.skip_existing = true;
    rig.restart();
    rig.append("a.log", lines(0..100) + "half");
    rig.append("old.gz", gzip("archived\n"));
    assert_eq!(rig.read(), "");
    rig.append("a.log", " a line\n");
    rig.append("b.log", "while stopped\n");
    rig.rename("a.log", "a.log.1");
    rig.compress("a.log.1");
    rig.restart();
    assert_eq!(sorted(&rig.settle()), ["half a line", "while stopped"]);
}

#[test]
fn cursors_outside_todays_files_are_kept_but_neither_read_nor_lost() {
    let mut rig = Rig::new(&["a.log", "c.log"]);
    rig.append("a.log", "a1\n");
    rig.append("c.log", "never ended");
    rig.read();
    rig.append("a.log", "a2\n");
    rig.rename("a.log", "a.log.1");
    rig.compress("a.log.1");
    rig.remove("c.log");
    rig.append("b.log.1", "older b\n");
    rig.append("b.log", "b\n");
    rig.restart_with(&["b.log"]);
    assert_eq!(rig.settle() + &rig.read_after(30 * 86_400), "b\n");
    assert_eq!((rig.lost_bytes(), rig.tailer.unread_bytes(), rig.tailer.files().len()), (0, 0, 1));
    rig.restart_with(&["a.log"]);
    assert_eq!(rig.settle(), "a2\n");
}

#[test]
fn a_cursor_of_the_first_format_still_resumes() {
    let stored = hex::decode(include_str!("cursor-v1.hex").trim()).unwrap();
    let mut rig = Rig::new(&["*.log"]);
    rig.append("a.log", lines(0..101));
    rig.tailer = Tailer::new(rig.options.clone(), Arc::new(Lines), vec![(1, stored)]).unwrap();
    assert_eq!(rig.read(), lines(100..101));
}

#[test]
fn a_cursor_that_cannot_be_read_stops_the_start() {
    for (bytes, cause) in [(vec![9, 0], "format 9"), (vec![1, 200], "damaged"), (vec![], "damaged")]
    {
        let error =
            Tailer::new(TailOptions::default(), Arc::new(Lines), vec![(1, bytes)]).err().unwrap();
        assert!(error.message.contains(cause), "{error}");
    }
}

#[test]
fn heads_are_gunzipped_and_bounded_and_skip_binary_files() {
    let rig = Rig::new(&["*"]);
    rig.append("0.bin", [1, 0, 2, 0, 3, 0, 4, 5]);
    rig.append("0.empty", "");
    rig.append("a.gz", gzip(lines(0..100)));
    rig.append("b.log", "short\n");
    rig.append("c.log", "one too many\n");
    let heads = heads(&rig.options, 2, 100).unwrap();
    let seen: Vec<_> = heads.iter().map(|head| (&head.bytes[..], head.complete)).collect();
    assert_eq!(seen, [(lines(0..2).as_bytes(), false), (b"short\n", true)]);
}
