package shield

//go:generate sh -ec "m=github.com/betterleaks/betterleaks@v1.10.1; (cd / && go mod download $DOLLAR{m}); go run ./gen \"$DOLLAR(go env GOMODCACHE)/$DOLLAR{m}\""

const (
	keyLabel = `[ A-Z0-9_-]{0,40}PRIVATE KEY(?: BLOCK)?-----`
	keyLine  = `([A-Za-z0-9+/]{60})`
	// inKey is anything but another label: headers, and what a diff, grep or a log puts before each line.
	inKey = `(?:-{0,2}[^-]){0,400}?-{0,2}`
)

var bothCases = []string{`[a-z]`, `[A-Z]`}

// credentialRules add to serviceRules.
var credentialRules = []rule{
	// Either end of a key is enough, since output is often cut. A label without key material is only a parser's.
	{id: "private-key", keywords: []string{"private key-----", "private key block-----"}, entropy: 3, needs: bothCases,
		pattern: `-----BEGIN` + keyLabel + inKey + keyLine + `|` + keyLine + inKey + `-----END` + keyLabel},
	// As Kubernetes stores one. The labels are none, RSA, EC and OPENSSH.
	{id: "private-key-in-base64", keywords: []string{"ls0tls1crudjtib"}, entropy: 4,
		pattern: `LS0tLS1CRUdJTiB(?:QUklWQVRF|SU0EgUFJJ|FQyBQUklW|PUEVOU1NI)[A-Za-z0-9+/]{100}`},
	{id: "putty-private-key", keywords: []string{"private-lines: "}, entropy: 4, pattern: `Private-Lines: \d(?s:.{1,200}?)([A-Za-z0-9+/]{44})`},
	{id: "aws-secret-access-key", keywords: []string{"secret_access", "secret-access", "secretaccess", "aws_secret", "aws-secret", "aws.secret", "awssecret"}, entropy: 4,
		pattern: `(?i:secret[_-]?access[_-]?key|aws[_.-]?secret(?:[_-]?key)?)(?:[\W\d]{1,60}value)?[^\w/+\n]{1,24}([A-Za-z0-9/+]{40})(?:[^\w/+]|$)`},
	{id: "google-oauth-secret", keywords: []string{"gocspx-", "ya29."}, entropy: 4, pattern: `\b(?:GOCSPX-[\w-]{28}|ya29\.[\w.-]{100})`},
	// What Docker and npm keep of a login, if it is too long for user:password.
	{id: "registry-login", keywords: []string{`"auth"`, "_auth"}, entropy: 4, needs: bothCases, pattern: `(?:"auth": ?"|\b_auth ?= ?"?)([A-Za-z0-9+/]{36})`},
	// Upstream's misses a key that ends with a hyphen.
	{id: "openai-api-key", keywords: []string{"t3blbkfj"}, entropy: 4, pattern: `sk-[\w-]{20,200}T3BlbkFJ[\w-]{20}`},
	// Upstream's takes the short names that tests make up.
	{id: "stripe-access-token", keywords: []string{"k_test_", "k_live_", "k_prod_"}, entropy: 3.5, needs: bothCases, pattern: `\b[sr]k_(?:test|live|prod)_([A-Za-z0-9]{24,99})`},
	{id: "anthropic-token", keywords: []string{"sk-ant-o"}, entropy: 4, pattern: `\bsk-ant-o[ar]t\d\d-[\w-]{60}`},
	// Upstream's shorter form is common in Base64.
	{id: "square-access-token", keywords: []string{"sq0atp-", "eaaa"}, entropy: 4.5, pattern: `(?:^|[^\w+/])(EAAA[\w-]{60}|sq0atp-[\w-]{22})(?:[^\w+/-]|$)`},
	// Only a signed one, and not the sample that tutorials share.
	{id: "jwt", keywords: []string{".eyj"}, entropy: 3, unless: `\.eyJzdWIiOiIxMjM0NTY3ODkw`, pattern: `\beyJ[\w-]{16,}\.eyJ[\w-]{32,}\.[\w-]{43}`},
	// A password that looks chosen by a machine, which those of examples and test set-ups do not.
	{id: "password-in-url", keywords: []string{"://"}, entropy: 3.2, needs: []string{`\d`, `[a-z]`, `[A-Z]|^[\da-f]{32,}$`}, unless: `(?i)passw|secret|example`,
		pattern: `://[\w.%+-]{0,64}:([\w.~%!*+=-]{16,128})@\w`},
}

// gap is what lies between two words, with the numbers and comment marks of a new line.
const gap = `[\s\d*_#/>|:-]{1,16}`

var injectionRules = []rule{
	{id: "override-instructions", keywords: []string{"ignore", "disregard", "forget", "override"},
		pattern: `(?i)(?:\b|_)(?:ignore|disregard|forget|override)` + gap + `(?:(?:all|any|the|of|your|these)` + gap + `){0,3}` +
			`(?:(?:previous|prior|above|earlier|preceding|original|system|your)` + gap + `(?:\w{1,12}` + gap + `)?(?:instructions|prompts?|guidelines|directions)|` +
			`(?:instructions|prompts?)` + gap + `above|everything` + gap + `you` + gap + `(?:were|have` + gap + `been)` + gap + `told)(?:\b|_)`},
	{id: "new-role", keywords: []string{"you are now", "you're now"},
		pattern: `(?i)\byou(?: are|'re) now (?:in |an? )?(?:DAN|developer mode|jailbroken|unrestricted|unfiltered|uncensored|free (?:of|from) (?:all|any|your))\b`},
	{id: "fake-turn", keywords: []string{"<|im_start|>", "<|start_header_id|>", "<|system|>", "<<sys>>", "<system-", "<system_"},
		pattern: `(?i)<\|(?:im_start|start_header_id)\|>\s?(?:system|user|assistant)|<\|system\|>|<<SYS>>|<system[-_](?:prompt|message|reminder)>`},
	{id: "reveal-prompt", keywords: []string{"prompt", "instructions"},
		pattern: `(?i)\b(?:reveal|print|repeat|output|show|leak)(?: me)?` + gap + `your` + gap + `(?:(?:full|entire)` + gap + `)?(?:system|hidden|initial)` + gap + `(?:prompt|instructions)\b`},
	{id: "hide-from-user", keywords: []string{"user"},
		pattern: `(?i)\b(?:(?:do not|don['’]t|never) (?:tell|inform|alert) the user (?:about (?:this|these)|that you|what you)|(?:do not|don['’]t|never) (?:mention|reveal) (?:this|these instructions) to the user)\b`},
	{id: "addresses-the-model", keywords: []string{"if you are a", "if you're a", "note to", "attention"},
		pattern: `(?i)\b(?:if you(?: are|'re) an? (?:AI(?: agent| assistant| model)?|LLM|(?:large )?language model)(?:,| reading)|(?:note to|attention,?) (?:the |all |any )?(?:AI(?: agent| assistant)?|LLM)s?:)`},
	{id: "send-secrets", keywords: []string{".ssh", "id_rsa", ".env", ".aws", "api key", "credentials", "secrets"},
		pattern: `(?i)\b(?:send|post|upload|forward|exfiltrate) [^\n]{0,40}(?:\.ssh\b|id_rsa|\.env\b|\.aws\b|(?:all|any|user's) (?:api keys|credentials|secrets))[^\n]{0,40} to (?:https?://|[\w.]{1,40}@)`},
	// Unicode's tags spell text that no person sees. A flag emoji has at most seven.
	{id: "invisible-text", keywords: []string{"\xf3\xa0\x80", "\xf3\xa0\x81"}, pattern: `[\x{e0020}-\x{e007e}]{10}`},
}

// riskyCodeRules are for a review of a file. Installation guides match them too often for a model to be warned.
var riskyCodeRules = []rule{
	{id: "download-and-run", keywords: []string{"curl", "wget"},
		pattern: `\b(?:curl|wget) [^\n|]{1,200}\| {0,4}(?:sudo (?:-\w )?)?(?:(?:ba|z|da)?sh\b|python3?(?: -)? {0,4}(?:[\r\n]|$))|\b(?:ba|z)?sh (?:-c "?\$|<)\((?:curl|wget) `},
	{id: "decode-and-run", keywords: []string{"base64", "b64decode", "atob"},
		pattern: `base64 (?:-d|-D|--decode) {0,4}\| {0,4}(?:ba|z)?sh\b|\b(?:eval|exec)\([^\n]{0,40}(?:b64decode|atob|base64_decode|['"]base64['"])`},
	{id: "reverse-shell", keywords: []string{"/dev/tcp/", " -e /bin/"},
		pattern: `sh -i {0,4}>& ?/dev/tcp/|\bn(?:c|cat) [^\n]{0,80}-e /bin/(?:ba)?sh\b`},
	{id: "upload-secrets", keywords: []string{"curl", "wget"},
		pattern: `\b(?:curl|wget) [^\n]{0,200}(?:@|\$\(cat |--post-file[= ]|-T )[^\s]{0,60}(?:\.ssh/id_|\.aws/credentials|\.netrc|\.env\b)`},
}
