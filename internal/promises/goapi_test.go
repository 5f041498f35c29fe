package promises_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/pilotlight-boot/pilotlight/internal/promises"
	st "github.com/pilotlight-boot/pilotlight/internal/servertest"
)

const module = "github.com/pilotlight-boot/pilotlight/"

type listed struct {
	ImportPath, Export string
	Imports            []string
}

func list(t *testing.T, args ...string) (packages []listed) {
	cmd := exec.Command("go", append([]string{"list", "-json=ImportPath,Export,Imports"}, args...)...)
	cmd.Dir, cmd.Stderr = promises.Root(), os.Stderr
	out, err := cmd.Output()
	st.Must(t, err)
	for decoder := json.NewDecoder(bytes.NewReader(out)); decoder.More(); {
		var p listed
		st.Must(t, decoder.Decode(&p))
		packages = append(packages, p)
	}
	return packages
}

func public(path string) bool {
	return strings.HasPrefix(path, module) && !strings.Contains(path, "/internal/") && !strings.Contains(path, "/cmd/")
}

func TestGoAPI(t *testing.T) {
	var paths, facts []string
	for _, p := range list(t, "./...") {
		if public(p.ImportPath) {
			paths = append(paths, p.ImportPath)
		}
	}
	compiled := list(t, append([]string{"-export", "-deps"}, paths...)...)
	load := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		return os.Open(compiled[slices.IndexFunc(compiled, func(p listed) bool { return p.ImportPath == path })].Export)
	})
	for _, path := range paths {
		p, err := load.Import(path)
		st.Must(t, err)
		for _, name := range p.Scope().Names() {
			for _, fact := range describe(p.Scope().Lookup(name)) {
				facts = append(facts, strings.TrimPrefix(path, module)+": "+fact)
			}
		}
	}
	promises.Keep(t, "go", facts)
}

// spell leaves out the names of parameters, which no caller depends on.
func spell(t types.Type) string {
	signature, isFunction := t.(*types.Signature)
	if !isFunction {
		return types.TypeString(t, (*types.Package).Name)
	}
	tuple := func(all *types.Tuple) string {
		var names []string
		for v := range all.Variables() {
			names = append(names, spell(v.Type()))
		}
		return strings.Join(names, ", ")
	}
	return strings.TrimSuffix(fmt.Sprintf("func(%s%s) (%s)", tuple(signature.Params()), map[bool]string{true: "..."}[signature.Variadic()], tuple(signature.Results())), " ()")
}

func describe(o types.Object) (facts []string) {
	if !o.Exported() {
		return nil
	}
	if constant, ok := o.(*types.Const); ok {
		return []string{fmt.Sprintf("%s %s = %s", o.Name(), spell(o.Type()), constant.Val().ExactString())}
	} else if _, ok := o.(*types.TypeName); !ok {
		return []string{o.Name() + " " + spell(o.Type())}
	}
	kind := spell(o.Type().Underlying()) // of an interface, all of it: one more method breaks those who have their own
	if fields, ok := o.Type().Underlying().(*types.Struct); ok {
		kind = "struct"
		for field := range fields.Fields() {
			if field.Exported() {
				facts = append(facts, fmt.Sprintf("%s.%s %s", o.Name(), field.Name(), spell(field.Type())))
			}
		}
	}
	for method := range types.NewMethodSet(types.NewPointer(o.Type())).Methods() {
		if method.Obj().Exported() {
			facts = append(facts, fmt.Sprintf("%s.%s %s", o.Name(), method.Obj().Name(), spell(method.Type())))
		}
	}
	return append(facts, "type "+o.Name()+" "+kind)
}
