// Package dashboard serves the page at / on the API listener. Its files are served as they
// are written, and contain no data: the page calls the API, as any client does.
package dashboard

import (
	"cmp"
	"embed"
	"io/fs"
	"net/http"
)

//go:embed page
var embedded embed.FS

// policy allows nothing but our own files and API. With Trusted Types, a browser refuses
// to make markup from a string, so no bug can turn text from a machine into HTML.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; " +
	"require-trusted-types-for 'script'; trusted-types 'none'"

// Paths returns the routes that Handler serves.
func Paths() []string { return []string{"/", "/page/:file"} }

// Handler serves the page's files.
func Handler() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", policy)
		w.Header().Set("Referrer-Policy", "no-referrer")
		name := cmp.Or(r.URL.Path[1:], "page/index.html")
		if !fs.ValidPath(name) {
			http.NotFound(w, r)
			return
		}
		http.ServeFileFS(w, r, embedded, name)
	})
}
