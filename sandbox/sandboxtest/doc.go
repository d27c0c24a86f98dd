// Package sandboxtest is the conformance suite that every engine passes.
//
// Each guarantee is tested by its effect from inside a real box, with the allowed case beside
// the denied one. The suite talks only to servers and files that it makes itself.
package sandboxtest

// ProbePackage is the program that the suite runs in its boxes. Build it without cgo.
const ProbePackage = "cordon/sandbox/sandboxtest/probe"
