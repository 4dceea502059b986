# The binary is packed as it is, in a format that RHEL 7 reads.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global _binary_payload w6.gzdio
%global _buildhost localhost
%global use_source_date_epoch_as_buildtime 1
%global clamp_mtime_to_source_date_epoch 1

Name: logferry
Version: @VERSION@
Release: 1
Summary: @SUMMARY@
License: Apache-2.0
Packager: @MAINTAINER@
AutoReqProv: no
Requires: libc.so.6(GLIBC_@GLIBC@)(64bit), libgcc_s.so.1()(64bit)
Requires(post): /usr/bin/getent, /usr/bin/install, /usr/sbin/useradd

%install
cp -a '%{tree}/.' '%{buildroot}'

%post
# include after-install.sh

%preun
[ "$1" = 0 ] || exit 0
# include before-remove.sh

%postun
# include after-remove.sh

%files
%dir /etc/logferry
%config(noreplace) /etc/logferry/config.toml
%config(noreplace) /etc/default/logferry
/usr/bin/logferry
/usr/lib/systemd/system/logferry.service
/usr/share/bash-completion/completions/logferry
/usr/share/fish/vendor_completions.d/logferry.fish
/usr/share/zsh/site-functions/_logferry
%doc /usr/share/doc/logferry
%doc /usr/share/man/man1/*
%license /usr/share/licenses/logferry

%description
