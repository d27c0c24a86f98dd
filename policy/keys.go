package policy

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"
)

const (
	keyVersion        = "version"
	keyModes          = "allowed_modes"
	keyProjectConfig  = "allow_project_config"
	keyMode           = "execution.mode"
	keyEngine         = "execution.engine"
	keyImage          = "execution.image"
	keyImages         = "execution.allowed_images"
	keyAllowBuild     = "execution.allow_build"
	keyMemory         = "execution.memory_mb"
	keyCPUs           = "execution.cpus"
	keyPids           = "execution.pids"
	keyTimeout        = "execution.timeout"
	keyCgroups        = "execution.require_cgroups"
	keyMounts         = "execution.read_only_mounts"
	keyPassEnv        = "execution.pass_env"
	keyNetworkMode    = "network.mode"
	keyOrigins        = "network.allowed_origins"
	keyPrivateOrigins = "network.private_origins"
	keyFallback       = "network.allow_hosted_fallback"
	keyReadGlobal     = "memory_access.read_global"
	keyWriteGlobal    = "memory_access.write_global"
	keyReadOthers     = "memory_access.read_other_projects"
	keyWriteOthers    = "memory_access.write_other_projects"
	keyShieldMode     = "shield.mode"
	keyCredentials    = "shield.block_credentials"
	keyHidden         = "paths.hidden"
	keyVisible        = "paths.visible"
	keyReadOnly       = "paths.read_only"
	keyNoWrite        = "paths.no_write"
	keyNoDelete       = "paths.no_delete"
	keyCommands       = "commands"
	keyMatch          = "commands.match"
	keyDecision       = "commands.decision"
)

// key describes a setting. It has either scalar or item, which check a value and
// return its normal form. Tables have neither.
type key struct {
	name    string
	scalar  func(any) (any, error)
	item    func(string) (string, error) // for a list of strings
	most    int                          // items in that list, if fewer than in any other
	flag    string
	project bool // a project file may set it
	managed bool // only a managed file may
	neutral any  // a value that leaves the digest as if there were no such key
}

// keys is static data, so it costs nothing at start-up.
var keys = [...]key{
	{name: keyVersion, scalar: readVersion, project: true},
	{name: keyMinVersion, scalar: readMinVersion, managed: true},
	{name: keyModes, item: readAgentMode},
	{name: keyProjectConfig, scalar: readBool},
	{name: "execution"},
	{name: keyMode, scalar: readExecutionMode},
	{name: keyEngine, scalar: readEngine, flag: "--engine"},
	{name: keyRuntime, scalar: readRuntime},
	{name: keySocket, scalar: readSocket},
	{name: keyDockerContext, scalar: readDockerContext},
	{name: keySELinuxLabel, scalar: readSELinuxLabel},
	{name: keyImage, scalar: readImage, flag: "--image"},
	{name: keyImages, item: readDigest},
	{name: keyAllowBuild, scalar: readBool},
	{name: keySystemImages, scalar: readStoreDir, managed: true},
	{name: keyMemory, scalar: readMemory, flag: "--memory"},
	{name: keyCPUs, scalar: readCPUs, flag: "--cpus"},
	{name: keyPids, scalar: readPids, flag: "--pids"},
	{name: keyTimeout, scalar: readTimeout, flag: "--timeout"},
	{name: keyCgroups, scalar: readBool},
	{name: keyMounts, item: readMount},
	{name: keyPassEnv, item: readEnvName, flag: "-e"},
	{name: "network"},
	{name: keyNetworkMode, scalar: readNetworkMode},
	{name: keyOrigins, item: readOrigin},
	{name: keyPrivateOrigins, item: readOrigin},
	{name: keyFallback, scalar: readBool},
	{name: keyProxy, scalar: readProxy},
	{name: keyCABundle, scalar: readCABundle},
	{name: keyGoRegistries, item: readRegistry},
	{name: keyNPMRegistries, item: readRegistry},
	{name: keyPythonRegistries, item: readRegistry},
	{name: "memory"},
	{name: keyMemoryEnabled, scalar: readBool, neutral: true},
	{name: keyCapture, scalar: readBool, neutral: true},
	{name: keyEmbeddingModel, scalar: readEmbeddingModel, neutral: ""},
	{name: keyRecall, scalar: readRecall, neutral: defaultRecall},
	{name: "memory_access"},
	{name: keyReadGlobal, scalar: readBool},
	{name: keyWriteGlobal, scalar: readBool},
	{name: keyReadOthers, scalar: readBool},
	{name: keyWriteOthers, scalar: readBool},
	{name: "shield"},
	{name: keyShieldMode, scalar: readShieldMode},
	{name: keyCredentials, scalar: readBool},
	{name: "agent", project: true},
	{name: keyModel, scalar: readModel, flag: "--model", project: true, neutral: ""},
	{name: keyFastModel, scalar: readModel, flag: "--fast-model", project: true, neutral: ""},
	{name: keyAgentMode, scalar: readChosenMode, flag: "--mode", neutral: defaultAgentMode},
	{name: keyMaxTurns, scalar: readMaxTurns, flag: "--max-turns", neutral: defaultMaxTurns},
	{name: keyMaxTokens, scalar: readMaxTokens, flag: "--max-tokens", neutral: defaultMaxTokens},
	{name: keyContextTokens, scalar: readContextTokens, neutral: int64(0)},
	{name: "dispatch"},
	{name: keyDispatchTools, scalar: readBool, neutral: true},
	{name: keyMaxWorkers, scalar: readWorkers, neutral: defaultMaxWorkers},
	{name: keyMaxConcurrent, scalar: readWorkers, neutral: defaultMaxConcurrent},
	{name: "docs", project: true},
	{name: keyDocsAfterRun, scalar: readBool, flag: "--capture-docs", neutral: false},
	{name: keyDocsModel, scalar: readModel, flag: "--model", neutral: ""},
	{name: keyDocsDirs, item: readDocsDir, most: maxDocsDirs, project: true},
	{name: keyDocsTimeout, scalar: readDocsTimeout, neutral: "3m"},
	{name: keyDocsTurns, scalar: readDocsTurns, neutral: defaultDocsTurns},
	{name: keyDocsContext, scalar: readDocsContext, neutral: defaultDocsContext},
	{name: keyDocsResult, scalar: readDocsResult, neutral: defaultDocsResult},
	{name: keyDocsFiles, scalar: readDocsFiles, neutral: defaultDocsFiles},
	{name: keyDocsEdits, scalar: readDocsEdits, neutral: defaultDocsEdits},
	{name: "skills"},
	{name: keySkillsEnabled, scalar: readBool, neutral: true},
	{name: keySkillsCatalog, scalar: readCatalog, neutral: ""},
	{name: "providers"},
	{name: "providers.openai"},
	{name: keyOpenAIURL, scalar: readBaseURL, neutral: ""},
	{name: "providers.ollama"},
	{name: keyOllamaURL, scalar: readBaseURL, neutral: ""},
	{name: "web"},
	{name: keySearchURL, scalar: readSearchURL, neutral: ""},
	{name: "hlm"},
	{name: keyHLMTools, scalar: readBool, neutral: false},
	{name: "energy"},
	{name: keyEnergyTools, scalar: readBool, neutral: false},
	{name: keyModelCode, scalar: readModelCode, neutral: ""},
	{name: keyTokenizer, scalar: readTokenizer, neutral: ""},
	{name: "eval"},
	{name: keyAllowRoot, scalar: readBool, neutral: true},
	{name: "kube"},
	{name: keyKubeconfig, scalar: readKubeconfig, neutral: ""},
	{name: keyKubeContext, scalar: readKubeContext, neutral: ""},
	{name: keyNamespace, scalar: readKubeName, neutral: ""},
	{name: keyRepository, scalar: readRepository, neutral: ""},
	{name: keyPullSecret, scalar: readKubeName, neutral: ""},
	{name: keyRuntimeClass, scalar: readKubeName, neutral: ""},
	{name: keyStorage, scalar: readStorage, neutral: defaultStorageMB},
	{name: keyScheduleWait, scalar: readTimeout, neutral: "30s"},
	{name: "journal"},
	{name: keyRetention, scalar: readRetention},
	{name: keyMinRetention, scalar: readRetention, managed: true},
	{name: keyForward, item: readLogger, managed: true},
	{name: "paths", project: true},
	{name: keyHidden, item: readPattern, project: true},
	{name: keyVisible, item: readPattern},
	{name: keyReadOnly, item: readPattern, project: true},
	{name: keyNoWrite, item: readPattern, project: true},
	{name: keyNoDelete, item: readPattern, project: true},
	{name: keyCommands, project: true},
	{name: keyMatch, item: readRuleWord, project: true},
	{name: keyDecision, scalar: readVerdict, project: true},
}

func keyIndex(name string) int {
	return slices.IndexFunc(keys[:], func(k key) bool { return k.name == name })
}

func (k key) isTable() bool { return k.scalar == nil && k.item == nil }

// read checks a decoded value. On failure, index is the list item at fault, or -1.
func (k key) read(raw any) (value any, index int, err error) {
	if k.scalar != nil {
		value, err = k.scalar(raw)
		return value, -1, err
	}
	items, ok := raw.([]any)
	if !ok {
		return nil, -1, wrongType(raw, `a list of strings in brackets, such as ["a", "b"]`)
	}
	if most := cmp.Or(k.most, maxListSize); len(items) > most {
		return nil, -1, fmt.Errorf("more than the limit of %d items; shorten the list", most)
	}
	list := make([]string, len(items))
	for i, item := range items {
		text, ok := item.(string)
		if !ok {
			return nil, i, wrongType(item, "each item as a string in quotes")
		}
		if list[i], err = k.item(text); err != nil {
			return nil, i, err
		}
	}
	return list, -1, nil
}

// unknownKey suggests the valid key nearest to name, which was found in table.
// It searches the other tables too, since a key under the wrong header is as
// common as a misspelt one.
func unknownKey(table, name string) error {
	if table == "providers" && name == Anthropic {
		return errors.New("providers.anthropic has no keys, as its address is fixed; remove it, and reach a gateway with network.proxy or [providers.openai]")
	}
	if strings.HasPrefix(table, "providers") && name == "api_key" {
		return errors.New("a policy file holds no API key; remove it, and store the key with `cordon auth login`")
	}
	typed := strings.ToLower(name)
	var best, bestTable, bestName string
	var bestScore int
	for _, k := range keys {
		dot := strings.LastIndex(k.name, ".")
		inTable, short := k.name[:max(dot, 0)], k.name[dot+1:]
		distance := min(levenshtein.ComputeDistance(typed, short), levenshtein.ComputeDistance(typed, k.name))
		score := 2 * distance
		if len(typed) > 2 && strings.Contains(short, typed) {
			score = min(score, 3)
		}
		if inTable != table {
			if score = 2*score + 1; k.isTable() {
				score += 3 // memory under [execution] means memory_mb
			}
		}
		if best == "" || score < bestScore {
			best, bestTable, bestName, bestScore = k.name, inTable, short, score
		}
	}
	fix := fmt.Sprintf("write %s", bestName)
	switch {
	case keys[keyIndex(best)].isTable():
		fix = "write the header " + header(best)
	case bestTable != table && bestTable == "":
		fix += " above the first table"
	case bestTable != table:
		fix += " under " + header(bestTable)
	}
	if table != "" {
		name = table + "." + name
	}
	return fmt.Errorf("unknown key %s; the nearest valid key is %q: %s, or remove it", quote(name), best, fix)
}

func header(table string) string {
	if table == keyCommands {
		return "[[" + table + "]]"
	}
	return "[" + table + "]"
}
