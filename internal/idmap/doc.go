// Package idmap lets root's steps run as an unprivileged user and still own the files that root shows them.
package idmap

// Unprivileged backs a root caller's box. It lies in a range that neither distributions nor
// systemd assign, so that it shares no file and no process with anyone, not even with "nobody".
const Unprivileged = 2_081_226_752
