// Package launch starts cordon-init on this host, in cgroups and in new namespaces, and hands it a Spec.
// The native, oci and host engines differ in what they then ask of it.
package launch
