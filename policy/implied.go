package policy

import "slices"

// A managed file can demand something without setting its key, unless another managed file sets that key.
// Whoever starts Cordon chooses CORDON_POLICY, so that file must not be the other one.
var implications = []struct {
	key     string
	value   any
	implies func(*layer) bool
}{
	{keyCgroups, true, setsLimit},
	{keyAllowBuild, false, fixesImages},
	{keySELinuxLabel, "", func(*layer) bool { return true }},
	{keyOrigins, []string{}, func(l *layer) bool { return l.values[keyNetworkMode] == allowlist }},
	{keyPrivateOrigins, []string{}, boundsDestinations},
	{keyProxy, "", boundsDestinations},
}

func setsLimit(l *layer) bool {
	return l.values[keyMemory] != nil || l.values[keyCPUs] != nil || l.values[keyPids] != nil
}

func fixesImages(l *layer) bool { return l.values[keyImage] != nil || l.values[keyImages] != nil }

// spellOut writes what the layers imply into them, as a ceiling that a later one cannot lift.
func spellOut(layers []*layer) {
	for _, rule := range implications {
		set := slices.ContainsFunc(layers, func(l *layer) bool { return l.values[rule.key] != nil })
		if i := slices.IndexFunc(layers, rule.implies); i >= 0 && !set {
			layers[i].values[rule.key] = rule.value
		}
	}
}
