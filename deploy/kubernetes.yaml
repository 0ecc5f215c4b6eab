# Three nodes. docs/hosting.md says how to make the secret and the image that this needs.

# Nodes find each other here, and must do so before any of them is ready.
apiVersion: v1
kind: Service
metadata:
  name: slotmesh-nodes
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: { app.kubernetes.io/name: slotmesh }
  ports:
    - { name: cluster, port: 7400 }
---
# For callers: ready nodes only.
apiVersion: v1
kind: Service
metadata:
  name: slotmesh
spec:
  selector: { app.kubernetes.io/name: slotmesh }
  ports:
    - { name: cluster, port: 7400 }
    - { name: http, port: 8400 }
---
# With two copies of each slot, two nodes away at once would stop the slots that they share.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: slotmesh
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: slotmesh }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: slotmesh
spec:
  serviceName: slotmesh-nodes
  replicas: 3
  # No node is ready without a quorum, so they must start together. Updates still go one at a time.
  podManagementPolicy: Parallel
  minReadySeconds: 5
  selector:
    matchLabels: { app.kubernetes.io/name: slotmesh }
  template:
    metadata:
      labels: { app.kubernetes.io/name: slotmesh }
    spec:
      terminationGracePeriodSeconds: 30
      automountServiceAccountToken: false
      # They would add SLOTMESH_* variables, which is where the flags come from.
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: { app.kubernetes.io/name: slotmesh }
      containers:
        - name: node
          image: slotmesh:0.1.0
          args:
            - node
            - --id=$(POD)
            - --advertise=$(POD).slotmesh-nodes.$(NAMESPACE).svc:7400
            - --join=slotmesh-nodes.$(NAMESPACE).svc:7400
            - --expect=3
            # Equal pods get equal shares, whatever machines they land on.
            - --capacity=1
          env:
            - name: POD
              valueFrom: { fieldRef: { fieldPath: metadata.name } }
            - name: NAMESPACE
              valueFrom: { fieldRef: { fieldPath: metadata.namespace } }
            - name: SLOTMESH_SECRET_FILE
              value: /etc/slotmesh/secret
          ports:
            - { name: cluster, containerPort: 7400 }
            - { name: http, containerPort: 8400 }
          # Reading a large data folder may take minutes.
          startupProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 2
            failureThreshold: 300
          # Slower than the 20 s after which a stuck node ends itself.
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 4
          readinessProbe:
            httpGet: { path: /readyz, port: http }
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 2
          lifecycle:
            # The Service stops sending callers here before the node stops answering them.
            preStop:
              exec: { command: [sleep, "5"] }
          # No limit on CPU: throttling would delay the renewals of its lease.
          resources:
            requests: { cpu: "1", memory: 1Gi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /var/lib/slotmesh }
            - { name: secret, mountPath: /etc/slotmesh, readOnly: true }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - name: secret
          secret: { secretName: slotmesh, defaultMode: 0440 }
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
