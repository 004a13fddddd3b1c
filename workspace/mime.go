package workspace

import (
	"path"
	"strings"
)

// lookUpMIMEType returns the MIME type for a file extension. Package mime is unsuitable, since its results depend on the
// host's files.
func lookUpMIMEType(name string) string {
	switch extension := strings.TrimPrefix(strings.ToLower(path.Ext(name)), "."); extension {
	case "csv", "html", "css":
		return "text/" + extension
	case "htm":
		return "text/html"
	case "txt", "log":
		return "text/plain"
	case "md":
		return "text/markdown"
	case "tsv":
		return "text/tab-separated-values"
	case "js":
		return "text/javascript"
	case "json", "pdf", "xml", "zip", "yaml", "toml":
		return "application/" + extension
	case "yml":
		return "application/yaml"
	case "gz":
		return "application/gzip"
	case "png", "jpeg", "gif", "webp":
		return "image/" + extension
	case "jpg":
		return "image/jpeg"
	case "svg":
		return "image/svg+xml"
	case "mp4", "webm":
		return "video/" + extension
	}
	return "application/octet-stream"
}
