# kubeplan's namespace and identity. It reads everything, to watch for drift, and writes only as
# the identities that tokens name in `actAs`. For `unrestricted` tokens and the admin token to plan
# and apply, bind the ServiceAccount to a role that may write.
apiVersion: v1
kind: Namespace
metadata:
  name: kubeplan
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: kubeplan
  namespace: kubeplan
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kubeplan
rules:
  - apiGroups: ["*"]
    resources: ["*"]
    verbs: [get, list, watch]
  # Whoever may impersonate any group is a cluster admin. List your teams in `resourceNames`.
  - apiGroups: [""]
    resources: [users, groups, serviceaccounts]
    verbs: [impersonate]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: kubeplan
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: kubeplan
subjects:
  - kind: ServiceAccount
    name: kubeplan
    namespace: kubeplan
