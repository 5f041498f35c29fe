package ignition

import (
	"bytes"
	"net/url"
	"strings"
	"testing"

	"github.com/vincent-petithory/dataurl"

	"github.com/pilotlight-boot/pilotlight/assets"
)

// FuzzDataURL decodes as Ignition does: it parses the URL, and hands its text to dataurl.
func FuzzDataURL(f *testing.F) {
	everyByte := make([]byte, 256)
	for i := range everyByte {
		everyByte[i] = byte(i)
	}
	f.Add(everyByte)
	for _, seed := range []string{"", "a+b c%20?#", ";base64,QQ==", "é\r\n"} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		parsed, err := url.Parse(dataURL(data))
		if err != nil {
			t.Fatal(err)
		}
		decoded, err := dataurl.DecodeString(parsed.String())
		if err != nil || !bytes.Equal(decoded.Data, data) {
			t.Fatalf("%q is decoded as %v, with error %v", data, decoded, err)
		}
	})
}

func TestADigestInADataURLCanBeFoundAndHidden(t *testing.T) {
	digest := assets.NewBlob([]byte("secret")).Digest
	if got := dataURL([]byte("file\t" + digest + "\x00\xff")); !strings.Contains(got, "%09"+digest) {
		t.Errorf("the digest cannot be found in %s", got)
	}
}
