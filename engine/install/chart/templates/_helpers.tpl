{{/* What `finlua manifests --helm` has worked out, as JSON. */}}
{{- define "finlua.base" -}}
{{- .Files.Get "files/finlua.json" | replace "@FINLUA_NAMESPACE@" .Release.Namespace -}}
{{- end -}}

{{/* Applies the values to a Pod's template, in place. It takes the chart's root, the template, and more arguments. */}}
{{- define "finlua.applyValues" -}}
{{- $values := (index . 0).Values -}}
{{- $base := include "finlua.base" (index . 0) | fromJson -}}
{{- $template := index . 1 -}}
{{- $args := index . 2 -}}
{{- $pod := $template.spec -}}
{{- $container := first $pod.containers -}}

{{- $_ := set $template.metadata "labels" (merge $template.metadata.labels $values.podLabels) -}}
{{- with $values.podAnnotations }}{{ $_ = set $template.metadata "annotations" . }}{{ end -}}
{{- $_ = mergeOverwrite $container.resources $values.resources -}}
{{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "topologySpreadConstraints" "priorityClassName" -}}
  {{- with get $values $field }}{{ $_ = set $pod $field . }}{{ end -}}
{{- end -}}
{{- range $field := list "image" "env" "envFrom" -}}
  {{- with get $values $field }}{{ $_ = set $container $field . }}{{ end -}}
{{- end -}}

{{- if $values.scriptsFrom.enabled -}}
  {{- $args = append $args (print "--scripts-from=" (or $values.scriptsFrom.selector $base.scriptsFrom.selector)) -}}
{{- end -}}
{{- range $name, $value := $values.settings -}}
  {{- $args = append $args (printf "--set=%s=%s" $name (ternary $value (toJson $value) (kindIs "string" $value))) -}}
{{- end -}}
{{- $number := 0 -}}
{{- range $name, $secret := mergeOverwrite $base.secrets $values.secrets -}}
  {{- $number = add1 $number -}}
  {{- $volume := print "secret-" $number -}}
  {{- $source := dict "secretName" $secret.name "items" (list (dict "key" $secret.key "path" "value")) -}}
  {{- $_ = set $pod "volumes" (append (or $pod.volumes list) (dict "name" $volume "secret" $source)) -}}
  {{- $mount := dict "name" $volume "mountPath" (print "/etc/finlua/" $volume) "readOnly" true -}}
  {{- $_ = set $container "volumeMounts" (append (or $container.volumeMounts list) $mount) -}}
  {{- $args = append $args (printf "--set-file=%s=%s/value" $name $mount.mountPath) -}}
{{- end -}}

{{/* The kubelet would expand $(NAME). */}}
{{- range $args }}{{ $_ = set $container "args" (append $container.args (replace "$" "$$" .)) }}{{ end -}}
{{- end -}}
