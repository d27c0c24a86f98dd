// Package mounttree handles mounts as descriptors, so that no path is resolved twice or through a link.
package mounttree
