package seccomp

// This architecture has only the calls that take a directory descriptor.
func legacyModeArgs() []modeArg { return nil }
