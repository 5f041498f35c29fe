package ignition

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
	"text/template"
)

// A template may come through the API, and is run in the server's process. These bound its time, heap and stack.
const (
	maxOutput   = 16 << 20
	maxMade     = 128 << 20
	maxSteps    = 1 << 20
	maxIncludes = 32
	maxBlocks   = 20_000
	maxDepth    = 50_000

	// These weigh what costs more than one write.
	bytesToAStep = 4 << 10
	stepsToBind  = 32
)

var (
	errOutput   = fmt.Errorf("gives more than the limit of %d MiB; put large files in a bundle", maxOutput>>20)
	errMade     = fmt.Errorf("has its functions make more than the limit of %d MiB of text in all", maxMade>>20)
	errSteps    = errors.New("takes more than a million steps; look for a runaway range or template call")
	errIncludes = fmt.Errorf("has includes more than %d deep; look for a template that includes itself", maxIncludes)
	errBlocks   = errors.New("has more than the limit of 20,000 blocks (if, range and with); use range over metadata")
	errDepth    = errors.New("has calls and blocks more than the limit of 50,000 deep; " +
		"look for a template that calls itself")

	blockStart = regexp.MustCompile(`\{\{-?\s*(?:else\s+)?(?:if|range|with|block)\b`)
	// textMakers are the functions whose result may be larger than their arguments.
	textMakers = strings.Fields("print printf println html js urlquery quote toJson toYaml indent nindent b64enc include")
)

// tooManyBlocks must be asked first, as the parser recurses without limit, and a full stack ends the process.
// It counts blocks, because their nesting cannot be known without parsing.
func tooManyBlocks(text string) bool {
	return strings.Count(text, "{{") > maxBlocks && len(blockStart.FindAllStringIndex(text, maxBlocks+1)) > maxBlocks
}

// budget is what one run has used.
type budget struct{ steps, made, includes, depth int }

// limited returns the functions that enforce the limits, for a template whose blocks have that nesting.
// Go's own functions that take many arguments are measured first, as one call could fill the memory.
func (b *budget) limited(nesting int) template.FuncMap {
	measured := func(join func(...any) string) func(...any) (string, error) {
		return func(args ...any) (string, error) {
			if printedSize(strings.Repeat("%v", len(args)), args) > maxOutput {
				return "", errOutput
			}
			return join(args...), nil
		}
	}
	return template.FuncMap{
		"print": measured(fmt.Sprint), "println": measured(fmt.Sprintln), "html": measured(template.HTMLEscaper),
		"js": measured(template.JSEscaper), "urlquery": measured(template.URLQueryEscaper),
		"printf": func(format string, args ...any) (string, error) {
			if printedSize(format, args) > maxOutput {
				return "", errOutput
			}
			return fmt.Sprintf(format, args...), nil
		},
		madeFunction: func(text string) (string, error) {
			b.made += len(text)
			b.steps++
			switch {
			case len(text) > maxOutput:
				return "", errOutput
			case b.made > maxMade:
				return "", errMade
			}
			return text, nil
		},
		descendFunction: func() (string, error) { return "", b.descend(nesting) },
		ascendFunction:  func() string { b.ascend(nesting); return "" },
	}
}

// descend begins a call from a template that has that nesting, and ascend ends it.
func (b *budget) descend(nesting int) error {
	b.depth += 1 + nesting
	if b.depth > maxDepth {
		return errDepth
	}
	return nil
}

func (b *budget) ascend(nesting int) { b.depth -= 1 + nesting }

// printedSize returns about how much the arguments add to a format. It stops counting past maxOutput.
func printedSize(format string, args []any) (size int) {
	counted := make([]any, len(args))
	for i, arg := range args {
		counted[i] = countedValue{arg, &size}
		if width, isInt := arg.(int); isInt { // a * takes its width from an argument, which is hidden here
			size = max(size, min(max(width, -width), maxOutput)*strings.Count(format, "*"))
		}
	}
	_, _ = fmt.Fprintf(io.Discard, format, counted...)
	return size
}

// countedValue prints nothing, and counts what its value would print.
type countedValue struct {
	value any
	size  *int
}

func (c countedValue) Format(out fmt.State, verb rune) {
	if *c.size <= maxOutput {
		n, _ := fmt.Fprintf(io.Discard, fmt.FormatString(out, verb), c.value)
		*c.size += n
	}
}

type boundedOutput struct {
	bytes.Buffer
	steps *int
}

func (o *boundedOutput) Write(p []byte) (int, error) {
	*o.steps++
	if *o.steps > maxSteps {
		return 0, errSteps
	}
	if o.Len()+len(p) > maxOutput {
		return 0, errOutput
	}
	return o.Buffer.Write(p)
}
