// Package pty makes and controls a box's pseudo-terminals, for cordon-init and for the owner who is handed one.
package pty
